import { writeFileSync } from "node:fs";
import { describe, expect } from "vitest";
import { Operator } from "../sandbox/command.ts";
import { budget, deployment } from "../sandbox/workloads.ts";
import { scenario } from "./support/scenario.ts";
import { GROUP } from "./support/world.ts";

describe.concurrent("groups", () => {
  scenario(
    "get hooks by AUTO_PROTECT, which unprotect removes and nothing else",
    { settings: { AUTO_PROTECT: "true" } },
    async (world) => {
      const operator = new Operator(world);
      const hooksOf = (name: string) => [...world.aws.group(name).hooks.keys()].sort();
      world.addGroup({ name: GROUP, hooks: [{ name: "other", transition: "launch" }] });
      world.addGroup({ name: "deployed" });
      const instance = await world.nodeRunning(deployment("db"), budget("db", { minAvailable: 1 }));
      expect((await operator.run(`plan ${GROUP}`)).stdout).toContain("2 nodes would go without being drained");
      await world.upkeep();
      const hooked = ["node-drainer-auto-launch", "node-drainer-auto-terminate", "other"];
      expect(hooksOf(GROUP)).toEqual(hooked);

      expect(await operator.run("unprotect")).toMatchObject({ code: 2, stderr: expect.stringContaining("--yes") });
      const kept = async (words: string) => {
        expect(await operator.run("unprotect --yes")).toMatchObject({
          code: 1,
          stdout: expect.stringContaining(words),
        });
        expect(hooksOf(GROUP)).toEqual(hooked);
      };
      await kept("AUTO_PROTECT would add them again");
      world.fn.configure({ AUTO_PROTECT: "false" });
      for (const { environment } of world.aws.account.functions.values()) environment.AUTO_PROTECT = "false";
      world.aws.scaleIn(instance.id);
      await world.cordoned(instance);
      await kept(`would end the wait of ${instance.id}`);
      await world.relaxBudget("db");
      expect(await world.ending(instance)).toMatchObject({ result: "CONTINUE", stillRunning: [] });

      // Neither the function nor the cluster need be there.
      world.aws.account.functions.clear();
      const args = `unprotect --yes --json --cluster ${world.clusterName}`;
      const { code, stdout } = await operator.run(args, { env: { KUBECONFIG: `${operator.env.KUBECONFIG}.gone` } });
      expect([code, JSON.parse(stdout).groups]).toEqual([
        0,
        [{ name: GROUP, hooks: hooked.slice(0, 2), reason: null }],
      ]);
      expect([hooksOf(GROUP), hooksOf("deployed").length]).toEqual([["other"], 2]);
    },
  );

  scenario("are not blamed for a plain mistake in the command", async (world) => {
    await world.addNode();
    const operator = new Operator(world);
    const identity = /account 111122223333, region eu-west-1, as arn:aws:iam::111122223333:user/;
    const typo = await operator.run("check --cluster sadnbox");
    expect(typo.stdout).toMatch(identity);
    expect(typo.stdout).toContain("Did you mean sandbox?");
    expect(typo.stdout).not.toContain("create-or-update-tags");
    expect((await operator.run("check --function node-drainer-nope")).stderr).toMatch(identity);

    const AWS_CONFIG_FILE = `${operator.env.KUBECONFIG}.aws`;
    writeFileSync(AWS_CONFIG_FILE, "[profile staging]\r\nregion = eu-west-1\r\n");
    expect(await operator.run("check --profile stagnig", { env: { AWS_CONFIG_FILE } })).toMatchObject({
      code: 2,
      stderr: expect.stringContaining('no AWS profile "stagnig". Did you mean staging?'),
    });
    const { stderr } = await operator.run("status", { env: { AWS_CONFIG_FILE, AWS_PROFILE: "live" } });
    expect(stderr).toContain('"live", which AWS_PROFILE names. You have: staging');
  });
});
