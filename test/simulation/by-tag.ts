import { SECOND } from "../../src/base/clock.ts";
import type { Settings } from "../../src/config/settings.ts";
import type { World } from "./world.ts";

/** Moves the settings into the groups' tags. Returns the function's own, which break an invariant wherever they apply. */
export function moveIntoTags({ aws, groups, plan: { seed } }: World, settings: Settings): Settings {
  const { drainTimeout, readyTimeout, warmUpTimeout, onDrainTimeout, waitForJobs, keepServing } = settings;
  // With several groups, a limit on each is not the same as one on all.
  const limit = groups.size === 1 ? settings.maxConcurrentDrains : undefined;
  const policy = {
    "drain-timeout": `${drainTimeout / SECOND}s`,
    "ready-timeout": `${readyTimeout / SECOND}s`,
    "warm-up-timeout": `${warmUpTimeout / SECOND}s`,
    "on-drain-timeout": onDrainTimeout,
    "wait-for-jobs": waitForJobs,
    "keep-serving": keepServing,
    "max-concurrent-drains": limit ?? "off",
  };
  for (const name of groups.keys()) {
    for (const [key, value] of Object.entries(policy)) aws.group(name).tags[`node-drainer:${key}`] = String(value);
  }
  const timeout = seed % 2 ? SECOND : 8 * 3600 * SECOND;
  return {
    ...{ ...settings, drainTimeout: timeout, readyTimeout: timeout, warmUpTimeout: timeout, waitForJobs: !waitForJobs },
    onDrainTimeout: onDrainTimeout === "force" ? "abandon" : "force",
    keepServing: keepServing === "off" ? "all" : "off",
    maxConcurrentDrains: limit ? undefined : settings.maxConcurrentDrains,
  };
}
