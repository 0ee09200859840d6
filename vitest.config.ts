import { defineConfig } from "vitest/config";

const tier = (name: string, options = {}) => ({
  extends: true as const,
  test: { name, include: [`test/${name}/**/*.test.ts`], ...options },
});
const slow = { testTimeout: 120_000, hookTimeout: 300_000 };

// .ci/run names each tier.
export default defineConfig({
  test: {
    setupFiles: ["test/support/isolate.ts"],
    maxWorkers: 2,
    projects: [
      tier("unit", { testTimeout: 30_000, isolate: false }),
      tier("simulation", { ...slow, testTimeout: 900_000, isolate: false }),
      // Not isolated, so that a worker keeps its control planes from one file to the next.
      tier("scenario", {
        ...slow,
        isolate: false,
        maxConcurrency: 3,
        globalSetup: "test/scenario/support/global-setup.ts",
      }),
      // After the scenarios, as it judges what they used.
      tier("privileges", { ...slow, sequence: { groupOrder: 1 } }),
      // Not isolated, so that a worker loads aws-cdk-lib once.
      tier("infra", { ...slow, isolate: false }),
      // Last and alone: what it counts is lost requests, in real time.
      tier("real", { ...slow, testTimeout: 240_000, sequence: { groupOrder: 2 } }),
    ],
  },
});
