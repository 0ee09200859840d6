import type { LogSearch } from "../aws/function-log.ts";
import type { DesiredConfiguration, GroupSetups } from "../aws/group-setups.ts";
import type { RefreshPreferences } from "../aws/operator.ts";
import type { HookRemover } from "../aws/operator-account.ts";
import type { Clock } from "../base/clock.ts";
import type { CheckAnswer, NotFound, PlanAnswer, StatusAnswer } from "../inspect/answers.ts";
import type { PlanTarget } from "../model/plan.ts";
import type { Desk } from "./controls/desk.ts";
import type { Terminal } from "./terminal.ts";

/** Who answers: this machine with the operator's rights, or the deployed function with its own. */
export interface Source {
  check(): Promise<CheckAnswer>;
  status(group?: string): Promise<StatusAnswer | NotFound>;
  plan(target: PlanTarget): Promise<PlanAnswer | NotFound>;
}

/** All that one command works with. */
export interface Session {
  source: Source;
  /** Always with the operator's rights. `undefined` if a refresh is running already. */
  startRefresh(
    group: string,
    preferences: RefreshPreferences,
    desired?: DesiredConfiguration,
  ): Promise<string | undefined>;
  /** With the operator's rights too. */
  setups: Pick<GroupSetups, "of" | "version" | "healthCheckSeconds">;
  /** Missing with `--function`. */
  desk?: Desk;
  /** The operator's account, region and identity, in words. */
  identity(): Promise<string>;
  hooks: HookRemover;
  /** The function's log, with the operator's rights too. */
  searchLog(search: LogSearch): AsyncIterable<string>;
  clock: Clock;
  out: Terminal;
  err: Terminal;
  json: boolean;
  /** The options that chose the cluster and the account, to repeat in a command that is suggested. */
  where: string[];
  /** Missing where nobody is there to answer. */
  confirm?(question: string): Promise<boolean>;
  /** Sets what to do on Ctrl-C, SIGTERM or SIGHUP, before the process ends. */
  onInterrupt(farewell: () => void): void;
}
