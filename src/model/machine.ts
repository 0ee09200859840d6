/** What EC2 says of an instance. */
export interface Machine {
  id: string;
  /** `unknown` when EC2 has no such instance. */
  state: "pending" | "running" | "stopping" | "stopped" | "shutting-down" | "terminated" | "unknown";
  /** The latest start, not the first. */
  startedAt?: number;
  /** When its present root volume was attached. */
  rootVolumeAt?: number;
  privateDnsName?: string;
  vpcId?: string;
  spot: boolean;
  /** It runs in a Capacity Reservation that its owner may reclaim, with a warning like Spot's. */
  reclaimable?: boolean;
  group?: string;
  tags?: Map<string, string>;
}

export const isOn = ({ state }: Machine): boolean => state === "running" || state === "pending";
export const isGone = ({ state }: Machine): boolean => state === "terminated" || state === "unknown";
