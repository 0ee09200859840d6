import { shell } from "../../inspect/shell.ts";
import { type Line, table } from "../text.ts";
import { optionWords, type RollOptions } from "./options.ts";

/** Where a roll-out of several groups stands. */
export interface Standing {
  /** Their refresh runs in AWS, or its start has been asked for. */
  running: string[];
  /** Only this command would start theirs. */
  waiting: string[];
}

const awsOptions = (where: string[]): string[] =>
  where.flatMap((word, index) => (["--profile", "--region"].includes(word) ? where.slice(index, index + 2) : []));

/** The commands with which to go on from here. */
export function nextSteps({ running, waiting }: Standing, options: RollOptions, where: string[]): Line[] {
  const roll = (groups: string[], words: string[] = []) => shell`node-drainer roll ${[...groups, ...words, ...where]}`;
  const cancel = (group: string) =>
    shell`aws autoscaling cancel-instance-refresh --auto-scaling-group-name ${[group, ...awsOptions(where)]}`;
  // With --all, a group whose refresh has ended meanwhile would be rolled once more.
  const carryOn =
    options.all && running.length > 0
      ? `${roll(running)} && ${roll(waiting, optionWords(options))}`
      : roll([...running, ...waiting], optionWords(options));
  return table([
    ...(running.length > 0 ? [["To attach again:", roll(running)]] : []),
    ...running.map((group) => ["To cancel it:", cancel(group)]),
    ...(waiting.length > 0 ? [["To carry on:", carryOn]] : []),
  ]);
}

/** The last words of a command that is interrupted. */
export function farewell(standing: Standing, options: RollOptions, where: string[]): Line[] {
  const { running, waiting } = standing;
  return [
    [],
    ...running.map((group) => [`The refresh of ${group} goes on in AWS.`]),
    ...(waiting.length > 0 ? [[`Not started, and nothing will start them: ${waiting.join(", ")}`]] : []),
    ...nextSteps(standing, options, where),
  ];
}
