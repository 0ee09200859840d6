export const ACCOUNT = "123456789012";

/**
 * What CloudFormation would create from a template: each resource with its intrinsic functions worked out,
 * and with `after`, the ids of all resources that are created before it and deleted after it.
 */
export function createStack(template, { parameters = {}, region = "eu-west-1" } = {}) {
  const partition = region.startsWith("cn-") ? "aws-cn" : "aws";
  const values = {
    "AWS::Region": region,
    "AWS::Partition": partition,
    "AWS::AccountId": ACCOUNT,
    "AWS::URLSuffix": partition === "aws" ? "amazonaws.com" : "amazonaws.com.cn",
    "AWS::StackName": "Test",
    "AWS::NoValue": undefined,
  };
  for (const [name, { Type, Default }] of Object.entries(template.Parameters ?? {})) {
    const value = parameters[name] ?? Default;
    values[name] = Type === "CommaDelimitedList" ? value.split(",") : value;
  }
  const created = new Map();
  const exists = (id: string) => !template.Resources[id].Condition || holds(template.Resources[id].Condition);
  const holds = (condition: string) => evaluate(template.Conditions[condition], new Set());

  function create(id: string, dependant?: Set<string>) {
    if (!template.Resources[id] || !exists(id)) throw new Error(`${id} is referred to but not created`);
    if (!created.has(id)) {
      created.set(id, undefined);
      const { Type, Properties = {}, Metadata, DependsOn = [] } = template.Resources[id];
      const after = new Set<string>();
      for (const other of [DependsOn].flat()) create(other, after);
      evaluate(Metadata, after);
      created.set(id, { id, type: Type, properties: evaluate(Properties, after), after });
    }
    const resource = created.get(id);
    if (!resource) throw new Error(`${id} depends on itself`);
    for (const other of [id, ...resource.after]) dependant?.add(other);
    return resource;
  }

  function lookUp(name: string, after: Set<string>) {
    if (name in values) return values[name];
    const [id, attribute] = name.split(".");
    const { type, properties } = create(id, after);
    const physical = properties.FunctionName ?? properties.LogGroupName ?? `generated-${id}`;
    if (!attribute) return physical;
    if (type === "AWS::Logs::LogGroup") return `arn:${partition}:logs:${region}:${ACCOUNT}:log-group:${physical}:*`;
    return `${id}.${attribute}`;
  }

  function evaluate(value, after: Set<string>) {
    const of = (part) => evaluate(part, after);
    if (Array.isArray(value)) return value.map(of).filter((item) => item !== undefined);
    if (typeof value !== "object" || value === null) return value;
    const [[key, args] = []] = Object.entries(value);
    const functions = {
      Ref: () => lookUp(args, after),
      "Fn::GetAtt": () => lookUp([args].flat().join("."), after),
      "Fn::If": () => of(holds(args[0]) ? args[1] : args[2]),
      "Fn::Equals": () => of(args[0]) === of(args[1]),
      "Fn::Not": () => !of(args[0]),
      "Fn::And": () => of(args).every(Boolean),
      "Fn::Or": () => of(args).some(Boolean),
      "Fn::Contains": () => of(args[0]).includes(of(args[1])),
      "Fn::Join": () => of(args[1]).join(args[0]),
      "Fn::Split": () => of(args[1]).split(args[0]),
      "Fn::Select": () => of(args[1])[args[0]],
      "Fn::GetAZs": () => ["a", "b", "c"].map((zone) => region + zone),
      "Fn::Base64": () => of(args),
      "Fn::FindInMap": () => of(args).reduce((map, name) => map[name], template.Mappings),
      "Fn::Sub": () => {
        const [text, own = {}] = [args].flat();
        return text.replace(/\$\{(.+?)\}/g, (_, name) => (name in own ? of(own[name]) : lookUp(name, after)));
      },
    };
    if (key === "Condition" && typeof args === "string") return holds(args);
    if (key in functions) return functions[key]();
    if (key?.startsWith("Fn::")) throw new Error(`${key} is not known here`);
    return Object.fromEntries(Object.entries(value).map(([name, part]) => [name, of(part)]));
  }

  for (const { RuleCondition = true, Assertions } of Object.values(template.Rules ?? {})) {
    const broken = evaluate(RuleCondition, new Set()) && Assertions.find(({ Assert }) => !evaluate(Assert, new Set()));
    if (broken) throw new Error(broken.AssertDescription);
  }

  const resources = Object.keys(template.Resources)
    .filter(exists)
    .map((id) => create(id));
  const outputs = Object.fromEntries(
    Object.entries(template.Outputs ?? {}).map(([name, { Value }]) => [name, evaluate(Value, new Set())]),
  );
  return {
    resources,
    outputs,
    ofType: (type: string) => resources.filter((resource) => resource.type === `AWS::${type}`),
  };
}

/** The resources that a hook needs in order to be answered. */
export function answerers(stack) {
  const [drainer] = stack
    .ofType("Lambda::Function")
    .filter(({ properties }) => properties.Environment?.Variables.CLUSTER_NAME);
  const isOurs = ({ after }) => after.has(drainer.id);
  const triggers = [...stack.ofType("Events::Rule"), ...stack.ofType("Lambda::Permission")].filter(isOurs);
  return { drainer, ids: [drainer, ...triggers].map(({ id }) => id) };
}
