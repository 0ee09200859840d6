/** The SDK names these errors with a suffix that the wire code lacks. */
const SUFFIXES = {
  InstanceRefreshInProgress: "Fault",
  ActiveInstanceRefreshNotFound: "Fault",
  IrreversibleInstanceRefresh: "Fault",
  ScalingActivityInProgress: "Fault",
  LimitExceeded: "Fault",
  ResourceContention: "Fault",
  ResourceInUse: "Fault",
  TargetGroupNotFound: "Exception",
  NotFound: "Exception",
  InvalidParameter: "Exception",
};

/** And these by another name altogether. */
const NAMES = { LoadBalancerNotFound: "AccessPointNotFoundException" };

/** Shaped like the error that the SDK throws. */
export class AwsError extends Error {
  code: string;
  $metadata: { httpStatusCode: number };
  $fault: string;

  constructor(code: string, message: string, status = 400) {
    super(message);
    this.code = code;
    this.name = NAMES[code] ?? code + (SUFFIXES[code] ?? "");
    this.$metadata = { httpStatusCode: status };
    this.$fault = status < 500 ? "client" : "server";
  }
}

export const invalid = (message: string) => new AwsError("ValidationError", message);

export const connectionReset = () =>
  Object.assign(new Error("socket hang up"), { name: "TimeoutError", code: "ECONNRESET" });

export function required(input, ...fields: string[]) {
  for (const field of fields) {
    if (input[field] === undefined || input[field] === "") {
      throw invalid(
        `1 validation error detected: Value null at '${field}' failed to satisfy constraint: Member must not be null`,
      );
    }
  }
}
