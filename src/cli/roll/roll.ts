import { unique } from "../../base/collections.ts";
import { InputError, messageOf } from "../../base/errors.ts";
import { count } from "../../base/text.ts";
import type { CheckAnswer, GroupStatus } from "../../inspect/answers.ts";
import { shell } from "../../inspect/shell.ts";
import { EXIT, found } from "../exit.ts";
import { statusFor } from "../names.ts";
import type { Session } from "../session.ts";
import { indented, type Line, styled, table } from "../text.ts";
import { findingLines } from "../views/check.ts";
import { type Batch, describeBatch, surgePercent } from "./batch.ts";
import { type Ended, follow } from "./follow.ts";
import { type Cause, toReplace, weighFindings, weighInstances, weighPlan, weighSkipping } from "./preflight.ts";

export interface RollOptions {
  all: boolean;
  batch: Batch;
  force: boolean;
  yes: boolean;
  intervalMs: number;
}

interface GroupResult {
  name: string;
  result: "rolled" | "up-to-date" | "failed" | "unknown" | "not-started";
  refreshId: string | null;
  reason: string | null;
}

/** Promised like the answers in src/inspect/answers.ts. */
export interface RollAnswer {
  outcome: "rolled" | "refused" | "declined" | "failed" | "unknown";
  causes: Cause[];
  groups: GroupResult[];
}

const MAX_REMARKS = 15;
const EXIT_CODES = { rolled: EXIT.ok, refused: EXIT.no, declined: EXIT.no, failed: EXIT.no, unknown: EXIT.unanswered };

export async function rollCommand(session: Session, names: string[], options: RollOptions): Promise<number> {
  // With --json, standard output carries the answer alone.
  const answer = await new Roll({ ...session, out: session.json ? session.err : session.out }, options).run(
    unique(names),
  );
  if (session.json) session.out.json(answer);
  return EXIT_CODES[answer.outcome];
}

/** Rolls the groups one after the other, and stops at the first that fails. */
class Roll {
  private checked: CheckAnswer | undefined;
  private readonly session: Session;
  private readonly options: RollOptions;

  constructor(session: Session, options: RollOptions) {
    this.session = session;
    this.options = options;
  }

  async run(names: string[]): Promise<RollAnswer> {
    const { out } = this.session;
    const { all, force } = this.options;
    const groups: GroupStatus[] = [];
    for (const name of names) groups.push(await this.read(name));
    const results = names.map((name): GroupResult => ({ name, result: "not-started", refreshId: null, reason: null }));
    const starting = groups.filter((group) => !group.refresh?.active && toReplace(group, all).length > 0);
    const causes = starting.length > 0 ? await this.preflight(starting) : [];
    const answer = (outcome: RollAnswer["outcome"]): RollAnswer => ({ outcome, causes, groups: results });

    if (causes.length > 0) out.print(...causeLines(causes, force));
    if (causes.length > 0 && !force) return answer("refused");
    if (starting.length > 0 && !(await this.agreed())) {
      out.print(["Nothing was started."]);
      return answer("declined");
    }
    for (const [index, group] of groups.entries()) {
      const result = await this.rollGroup(group, starting.includes(group));
      results[index] = result;
      if (result.result !== "failed" && result.result !== "unknown") continue;
      const left = names.slice(index + 1);
      if (left.length > 0) out.print([`Not started: ${left.join(", ")}`]);
      return answer(result.result);
    }
    return answer("rolled");
  }

  private async read(name: string): Promise<GroupStatus> {
    return (await statusFor(this.session.source, name)).groups[0] as GroupStatus;
  }

  /** Says what would happen, and returns what speaks against it. */
  private async preflight(groups: GroupStatus[]): Promise<Cause[]> {
    const { source, out } = this.session;
    const { all, batch } = this.options;
    this.checked = await source.check();
    const { causes, warnings } = weighFindings(
      this.checked,
      groups.map(({ name }) => name),
    );
    out.print(...findingLines(this.checked.cluster, warnings));
    for (const group of groups) {
      const { name, instances, desiredCapacity } = group;
      const going = toReplace(group, all);
      const { moving, remarks, ...weighed } = weighPlan(found(await source.plan({ group: name })), name, going);
      causes.push(...weighSkipping(group, all), ...weighInstances(name, going), ...weighed.causes);
      const hidden = remarks.length - MAX_REMARKS;
      const shown = [
        ...remarks.slice(0, MAX_REMARKS),
        ...(hidden > 0 ? [`and ${hidden} more: see node-drainer plan`] : []),
      ];
      const what = `${going.length} of ${count(instances.length, "instance")} to replace`;
      out.print(
        [
          styled("bold", `Group ${name}`),
          `: ${what}, ${describeBatch(batch, desiredCapacity)}, ${count(moving, "pod")} to move`,
        ],
        ...indented(shown.map((remark) => [styled("yellow", remark)])),
      );
    }
    return causes;
  }

  private async agreed(): Promise<boolean> {
    const { confirm } = this.session;
    if (this.options.yes) return true;
    if (!confirm) throw new InputError("there is no terminal to ask on. Give --yes to start without being asked.");
    return confirm("Start the roll-out? [y/N] ");
  }

  private async rollGroup(group: GroupStatus, start: boolean): Promise<GroupResult> {
    const { out, onInterrupt, where } = this.session;
    const { name } = group;
    if (!start && !group.refresh?.active) {
      const hint = group.instances.length > 0 && !this.options.all ? " --all replaces its instances anyway." : "";
      out.print([styled("green", `Group ${name} is up to date.`), hint]);
      return { name, result: "up-to-date", refreshId: null, reason: null };
    }
    const goesOn = table([
      ["To attach again:", shell`node-drainer roll ${[name, ...where]}`],
      [
        "To cancel it:",
        shell`aws autoscaling cancel-instance-refresh --auto-scaling-group-name ${[name, ...awsOptions(where)]}`,
      ],
    ]);
    let refreshId = start ? undefined : group.refresh?.id;
    let running = !start;
    try {
      if (start) refreshId = await this.start(group);
      running = true;
      onInterrupt(() =>
        out.print([], [`The refresh of ${name} goes on in AWS. No further group is started.`], ...goesOn),
      );
      const began =
        start && refreshId ? `Started instance refresh ${refreshId}` : "Attached to the running instance refresh";
      out.print([`${began} of ${name}. It goes on if you leave.`]);
      return this.conclude(await follow(this.session, name, refreshId, this.options.intervalMs));
    } catch (error) {
      const reason = messageOf(error);
      const what = running ? `Lost sight of the refresh of ${name}` : `Could not start a refresh of ${name}`;
      out.print([styled("red", `${what}: ${reason}`)], ...(running ? goesOn : []));
      return { name, result: "unknown", refreshId: refreshId ?? null, reason };
    } finally {
      onInterrupt(() => {});
    }
  }

  private start({ name, desiredCapacity }: GroupStatus): Promise<string | undefined> {
    const gated = this.checked?.findings.some(
      ({ check, group, level }) => check === "launch-hook" && group === name && level === "ok",
    );
    return this.session.startRefresh(name, {
      MinHealthyPercentage: 100,
      MaxHealthyPercentage: 100 + surgePercent(this.options.batch, desiredCapacity),
      SkipMatching: !this.options.all,
      // Behind the launch gate, InService means that the node is Ready: there is nothing more to wait out.
      ...(gated && { InstanceWarmup: 0 }),
    });
  }

  private conclude({ group, refresh }: Ended): GroupResult {
    const { out } = this.session;
    const { name, inService, instances } = group;
    const { id: refreshId, status, stoppedBecause, statusReason } = refresh;
    // A failure in the last batch can come too late to cancel anything.
    if (status === "Successful" && !stoppedBecause) {
      // Someone else's refresh may cover only a part, and the template may have changed meanwhile.
      const left = toReplace(group, false).filter(({ outdated }) => outdated).length;
      if (left > 0) {
        const reason = `the refresh ended with ${count(left, "instance")} still outdated`;
        out.print([styled("red", `Group ${name} is not rolled: ${reason}. Run the command again.`)]);
        return { name, result: "failed", refreshId, reason };
      }
      out.print([styled("green", `Group ${name} is rolled: ${count(inService, "instance")} in service.`)]);
      return { name, result: "rolled", refreshId, reason: null };
    }
    const reason = stoppedBecause ?? `the refresh ended as ${status}${statusReason ? `: ${statusReason}` : ""}`;
    const retained = instances.filter(({ state }) => state === "retained").length;
    out.print(
      [styled("red", `The roll-out of ${name} was stopped: ${reason}`)],
      ...(retained > 0 ? [[`The group retains ${count(retained, "instance")}: see node-drainer status.`]] : []),
    );
    return { name, result: "failed", refreshId, reason };
  }
}

const awsOptions = (where: string[]): string[] =>
  where.flatMap((word, index) => (["--profile", "--region"].includes(word) ? where.slice(index, index + 2) : []));

function causeLines(causes: readonly Cause[], force: boolean): Line[] {
  const rows = causes.flatMap(({ group, reason, fix }) => [
    [`${group ?? "cluster"}:`, reason],
    ...(fix ? [[styled("dim", "fix:"), styled("cyan", fix)]] : []),
  ]);
  const title = force
    ? styled("yellow", "Going ahead because of --force, although:")
    : styled("red", "Refused, and nothing was started (--force overrides):");
  return [[], [title], ...indented(table(rows))];
}
