import { unique } from "../../base/collections.ts";
import { InputError, messageOf } from "../../base/errors.ts";
import type { CheckAnswer, GroupStatus } from "../../inspect/answers.ts";
import { EXIT } from "../exit.ts";
import { statusFor } from "../names.ts";
import type { Session } from "../session.ts";
import { styled } from "../text.ts";
import { type Cause, failuresOf } from "./causes.ts";
import { Follower } from "./follow.ts";
import { farewell, nextSteps, type Standing } from "./leaving.ts";
import type { RollOptions } from "./options.ts";
import { causeLines, type Preflight, preflight } from "./preflight.ts";
import { hasWork, type Proposal, preferencesFor, propose } from "./proposal.ts";
import { conclude, type GroupResult } from "./result.ts";

/** Promised like the answers in src/inspect/answers.ts. */
export interface RollAnswer {
  outcome: "rolled" | "previewed" | "refused" | "declined" | "failed" | "unknown";
  causes: Cause[];
  groups: GroupResult[];
  /** Only with `--dry-run`. */
  warnings?: Preflight["warnings"];
}

const EXIT_CODES: Record<RollAnswer["outcome"], number> = {
  ...{ rolled: EXIT.ok, previewed: EXIT.ok, refused: EXIT.no, declined: EXIT.no, failed: EXIT.no },
  unknown: EXIT.unanswered,
};

export async function rollCommand(session: Session, names: string[], options: RollOptions): Promise<number> {
  // With --json, standard output carries the answer alone.
  const roll = new Roll({ ...session, out: session.json ? session.err : session.out }, options);
  const answer = await roll.run(unique(names)).finally(() => session.onInterrupt(() => {}));
  if (session.json) session.out.json(answer);
  return EXIT_CODES[answer.outcome];
}

const isRunning = ({ group }: Proposal): boolean => !!group.refresh?.active;
const nameOf = ({ group }: Proposal): string => group.name;

/** Rolls the groups all at once, or one after the other until one fails. */
class Roll {
  private checked: CheckAnswer | undefined;
  private readonly standing: Standing = { running: [], waiting: [] };
  private readonly session: Session;
  private readonly options: RollOptions;
  private readonly follower: Follower;

  constructor(session: Session, options: RollOptions) {
    this.session = session;
    this.options = options;
    this.follower = new Follower(session, options);
  }

  async run(names: string[]): Promise<RollAnswer> {
    const { session, options, standing } = this;
    const { out, onInterrupt, where } = session;
    onInterrupt(() => out.print([], ["Nothing was started."]));
    const proposals: Proposal[] = [];
    for (const group of await this.read(names)) proposals.push(await propose(session, group, options));
    const starting = proposals.filter((proposal) => !isRunning(proposal) && hasWork(proposal));
    const { causes, failedBefore, warnings } =
      starting.length > 0
        ? await preflight(session, await this.check(), starting, options)
        : { causes: [], failedBefore: [], warnings: [] };
    const results = proposals.map(
      (each): GroupResult => ({ name: nameOf(each), result: "not-started", refreshId: null, reason: null }),
    );
    const answer = (outcome: RollAnswer["outcome"]): RollAnswer => ({
      ...{ outcome, causes, groups: results },
      ...(options.dryRun && { warnings }),
    });

    if (this.refuses(causes, failedBefore)) return answer("refused");
    if (options.dryRun) {
      for (const [index, proposal] of proposals.entries()) {
        if (isRunning(proposal)) out.print([`Group ${nameOf(proposal)} has a running refresh to attach to.`]);
        else if (!hasWork(proposal)) results[index] = this.upToDate(proposal);
      }
      out.print(["This is a dry run, so nothing was started."]);
      return answer("previewed");
    }
    if (starting.length > 0 && !(await this.agreed())) {
      out.print(["Nothing was started."]);
      return answer("declined");
    }

    standing.running = proposals.filter(isRunning).map(nameOf);
    standing.waiting = starting.map(nameOf);
    onInterrupt(() => out.print(...farewell(standing, options, where)));
    const roll = async (proposal: Proposal, index: number): Promise<boolean> => {
      const result = await this.rollGroup(proposal);
      results[index] = result;
      return result.result !== "failed" && result.result !== "unknown";
    };
    if (options.parallel) await Promise.all(proposals.map(roll));
    else for (const [index, proposal] of proposals.entries()) if (!(await roll(proposal, index))) break;
    if (standing.waiting.length > 0) out.print([`Not started: ${standing.waiting.join(", ")}`]);
    const worst = (["failed", "unknown"] as const).find((each) => results.some(({ result }) => result === each));
    return answer(worst ?? "rolled");
  }

  private async read(names: string[]): Promise<GroupStatus[]> {
    const { source, out } = this.session;
    if (!this.options.allGroups) {
      const groups: GroupStatus[] = [];
      for (const name of names) groups.push(...(await statusFor(source, name)).groups);
      return groups;
    }
    const { groups, cluster } = await statusFor(source);
    if (groups.length === 0)
      throw new InputError(`no group carries the tag of cluster ${cluster}. Run node-drainer check.`);
    const others = (await this.check()).findings.flatMap(({ check, group }) => (check === "no-workers" ? group : []));
    if (others.length > 0) out.print([`Left out, as they are no workers: ${others.join(", ")}`]);
    return groups.filter(({ name }) => !others.includes(name));
  }

  private async check(): Promise<CheckAnswer> {
    this.checked ??= await this.session.source.check();
    return this.checked;
  }

  /** A CI job that always gives --force must not retry blindly either. */
  private refuses(causes: Cause[], failedBefore: Cause[]): boolean {
    if (causes.length === 0) return false;
    const refusing = this.options.force ? failedBefore : causes;
    const overrides = failedBefore.length > 0 ? "" : " (--force overrides)";
    this.session.out.print(
      ...(refusing.length > 0
        ? causeLines(refusing, [styled("red", `Refused, and nothing was started${overrides}:`)])
        : causeLines(causes, [styled("yellow", "Going ahead because of --force, although:")])),
    );
    return refusing.length > 0;
  }

  private async agreed(): Promise<boolean> {
    const { confirm } = this.session;
    if (this.options.yes) return true;
    if (!confirm) throw new InputError("there is no terminal to ask on. Give --yes to start without being asked.");
    return confirm("Start the roll-out? [y/N] ");
  }

  private upToDate(proposal: Proposal): GroupResult {
    const { name, instances } = proposal.group;
    const hint = instances.length > 0 && !this.options.all ? " --all replaces its instances anyway." : "";
    this.session.out.print(
      [styled("green", `Group ${name} is up to date.`), hint],
      ...failuresOf(proposal).map((failure) => [styled("yellow", "warning: "), failure]),
    );
    return { name, result: "up-to-date", refreshId: null, reason: null };
  }

  private async rollGroup(proposal: Proposal): Promise<GroupResult> {
    const { session, options, standing } = this;
    const { name, refresh } = proposal.group;
    const start = !isRunning(proposal);
    if (start && !hasWork(proposal)) return this.upToDate(proposal);
    standing.waiting = standing.waiting.filter((each) => each !== name);
    standing.running = unique([...standing.running, name]);
    let refreshId = start ? undefined : refresh?.id;
    let running = !start;
    try {
      if (start) refreshId = await this.start(proposal);
      running = true;
      const began =
        start && refreshId ? `Started instance refresh ${refreshId}` : "Attached to the running instance refresh";
      const rest =
        standing.waiting.length > 0 ? `, but then these will not start: ${standing.waiting.join(", ")}` : ".";
      session.out.print([`${began} of ${name}. It goes on if you leave${rest}`]);
      return conclude(session, await this.follower.follow(name, refreshId), proposal.target);
    } catch (error) {
      const reason = messageOf(error);
      const what = running ? `Lost sight of the refresh of ${name}` : `Could not start a refresh of ${name}`;
      session.out.print(
        [styled("red", `${what}: ${reason}`)],
        ...(running ? nextSteps({ ...standing, running: [name] }, options, session.where) : hintsFor(reason)),
      );
      return { name, result: "unknown", refreshId: refreshId ?? null, reason };
    } finally {
      standing.running = standing.running.filter((each) => each !== name);
    }
  }

  private start(proposal: Proposal): Promise<string | undefined> {
    const name = nameOf(proposal);
    const gated = this.checked?.findings.some(
      ({ check, group, level }) => check === "launch-hook" && group === name && level === "ok",
    );
    const preferences = preferencesFor(proposal, this.options, gated ?? false);
    return this.session.startRefresh(name, preferences, proposal.target?.configuration);
  }
}

function hintsFor(refusal: string): string[][] {
  if (/\bSSM\b|Systems Manager/i.test(refusal)) return [["With an image from Systems Manager, use --all and no --to."]];
  return /alarm/i.test(refusal) ? [["Each --alarm must exist in the group's region, and be OK at the start."]] : [];
}
