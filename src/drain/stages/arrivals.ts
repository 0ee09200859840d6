import { keepAll, type Stage } from "../stage.ts";

/** Where the cordon is refused, an evicted pod's successor can land on the same node, and would be chased round. */
export const arrivals: Stage = {
  reads: "The node",
  forecast: async () => [],
  start() {
    let atFirst: Set<string> | undefined;
    return {
      async keeps({ node, orphaned, pods, toEvict }) {
        atFirst ??= new Set(pods.map(({ uid }) => uid));
        const arrived = node.cordoned || orphaned ? [] : toEvict.filter(({ uid }) => !atFirst?.has(uid));
        return keepAll(arrived, { kind: "arrival" });
      },
    };
  },
};
