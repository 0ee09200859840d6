import { Chance } from "../../simulation/chance.ts";

const ZONE = "topology.kubernetes.io/zone";
const OLD_ZONE = "failure-domain.beta.kubernetes.io/zone";
const HOSTNAME = "kubernetes.io/hostname";
const GPU = "example.com/gpu";
const ZONES = ["a", "b", "c"];
const APPS = ["web", "api", "db", "cache"];
export const NAMESPACES = ["fit-one", "fit-two"];

const required = (terms) => ({ requiredDuringSchedulingIgnoredDuringExecution: terms });
const among = (key: string, ...values: string[]) => ({ key, operator: "In", values });

function aNode(chance: Chance, name: string, planned: boolean) {
  const labels = {
    [HOSTNAME]: name,
    ...(chance.happens(0.9) && { [ZONE]: chance.pick(ZONES) }),
    ...(chance.happens(0.6) && { disk: chance.pick(["ssd", "hdd"]) }),
    generation: chance.pick(["3", "5", "7", "new"]),
  };
  const effect = chance.pick(["NoSchedule", "NoExecute", "PreferNoSchedule"]);
  const taints = !planned && chance.happens(0.25) ? [{ key: "team", value: chance.pick(["red", "blue"]), effect }] : [];
  const allocatable = {
    cpu: chance.pick(["1", "1930m", "2", "4"]),
    memory: chance.pick(["2Gi", "3500Mi", "4G", "8388608Ki"]),
    "ephemeral-storage": "20Gi",
    pods: chance.pick(["3", "6", "110", "110"]),
    ...(chance.happens(0.4) && { [GPU]: chance.pick(["1", "2"]) }),
  };
  return { name, labels, taints, allocatable, cordoned: !planned && chance.happens(0.08) };
}

function aContainer(chance: Chance, name: string) {
  const requests = {
    ...(chance.happens(0.85) && { cpu: chance.pick(["50m", "0.1", "250m", "500m", "1", "1.1"]) }),
    ...(chance.happens(0.7) && { memory: chance.pick(["64Mi", "500M", "1Gi", "1.5Gi", "2e9"]) }),
    ...(chance.happens(0.05) && { "ephemeral-storage": "12Gi" }),
  };
  const limits = chance.happens(0.07) ? { [GPU]: "1" } : undefined;
  return { name, image: "registry.example.com/app:1", resources: { requests, limits } };
}

function aPodTerm(chance: Chance) {
  const app = chance.pick(APPS);
  return {
    topologyKey: chance.pick([HOSTNAME, HOSTNAME, ZONE]),
    labelSelector: chance.pick([
      { matchLabels: { app } },
      { matchLabels: { app } },
      { matchExpressions: [among("app", app, chance.pick(APPS))] },
      { matchExpressions: [{ key: "app", operator: "NotIn", values: APPS.filter((other) => other !== app) }] },
    ]),
    ...chance.pick([
      {},
      {},
      { namespaces: [chance.pick(NAMESPACES)] },
      { namespaceSelector: {} },
      { namespaceSelector: { matchLabels: { "kubernetes.io/metadata.name": chance.pick(NAMESPACES) } } },
    ]),
  };
}

/** What any pod may have: all that takes up room or keeps other pods away. */
function aPod(chance: Chance, modern: boolean) {
  const port = () => ({
    containerPort: 80,
    hostPort: 8080,
    protocol: chance.pick(["TCP", "TCP", "UDP"]),
    hostIP: chance.pick([undefined, "0.0.0.0", "10.0.0.1", "10.0.0.2"]),
  });
  const containers = chance.several(1, chance.pick([1, 1, 2]), (index) => aContainer(chance, `main-${index}`));
  const initContainers = chance.several(0, chance.pick([0, 0, 3]), (index) => ({
    ...aContainer(chance, `init-${index}`),
    restartPolicy: chance.happens(0.4) && modern ? "Always" : undefined,
  }));
  if (chance.happens(0.2)) Object.assign(chance.pick([...containers, ...initContainers]), { ports: [port()] });
  const spec = {
    containers,
    initContainers,
    runtimeClassName: chance.happens(0.1) ? "with-overhead" : undefined,
    affinity: chance.happens(0.25) ? { podAntiAffinity: required([aPodTerm(chance)]) } : {},
  };
  return { namespace: chance.pick(NAMESPACES), labels: { app: chance.pick(APPS) }, spec };
}

function aMover(chance: Chance, modern: boolean, nodes: string[]) {
  const pod = aPod(chance, modern);
  const expression = () =>
    chance.pick([
      among(ZONE, chance.pick(ZONES), chance.pick(ZONES)),
      { key: "disk", operator: "NotIn", values: ["hdd"] },
      { key: "disk", operator: chance.pick(["Exists", "DoesNotExist"]) },
      { key: "generation", operator: chance.pick(["Gt", "Lt"]), values: ["5"] },
    ]);
  const nodeTerm = () =>
    chance.happens(0.15)
      ? {
          matchFields: [{ key: "metadata.name", operator: chance.pick(["In", "NotIn"]), values: [chance.pick(nodes)] }],
        }
      : { matchExpressions: chance.several(1, 2, expression) };
  const toleration = chance.pick([
    { key: "team", value: "red" },
    { key: "team", operator: "Exists", effect: "NoSchedule" },
    { operator: "Exists" },
  ]);
  const affinity = {
    ...pod.spec.affinity,
    ...(chance.happens(0.2) && { nodeAffinity: required({ nodeSelectorTerms: chance.several(1, 2, nodeTerm) }) }),
    ...(chance.happens(0.1) && { podAffinity: required(chance.several(1, 2, () => aPodTerm(chance))) }),
  };
  const zone = chance.pick(ZONES);
  const volume = chance.pick([
    { nodeAffinity: { required: { nodeSelectorTerms: [{ matchExpressions: [among(ZONE, zone)] }] } } },
    { labels: { [chance.pick([ZONE, OLD_ZONE])]: chance.pick([zone, "a__b"]) } },
  ]);
  const spec = {
    ...pod.spec,
    affinity,
    nodeSelector: chance.happens(0.12) ? { disk: "ssd" } : undefined,
    tolerations: chance.happens(0.35) ? [toleration] : [],
  };
  return { ...pod, spec, volume: chance.happens(0.15) ? volume : undefined };
}

/** A small, tight cluster of which one or two nodes go. Only a `modern` one has sidecars. */
export function aCase(seed: number, modern: boolean) {
  const chance = new Chance(seed);
  const staying = chance.several(2, 5, (index) => aNode(chance, `s${seed}-stays-${index}`, false));
  const planned = chance.several(1, 2, (index) => aNode(chance, `s${seed}-goes-${index}`, true));
  // An older scheduler matches a volume's old label only with the same one, which the nodes of its time had.
  for (const { labels } of modern ? [] : [...staying, ...planned]) labels[OLD_ZONE] = labels[ZONE];
  const names = staying.map(({ name }) => name);
  const residents = chance.several(0, staying.length + 2, (index) => {
    const pod = aPod(chance, modern);
    const spec = { ...pod.spec, tolerations: [{ operator: "Exists" }] };
    return { ...pod, spec, name: `s${seed}-resident-${index}`, node: chance.pick(names), ended: chance.happens(0.1) };
  });
  const movers = chance.several(2, 6, (index) => ({
    ...aMover(chance, modern, names),
    name: `s${seed}-mover-${index}`,
    node: chance.pick(planned).name,
  }));
  // Not the order of their names, in which `plan` reads them.
  const arrivals = movers.map((mover) => ({ mover, at: chance.next() })).sort((one, other) => one.at - other.at);
  return { staying, planned, residents, movers: arrivals.map(({ mover }) => mover) };
}
