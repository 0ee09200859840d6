import type { Template } from "./group.ts";
export interface Refresh {
  id: string;
  status: string;
  statusReason?: string;
  percentComplete?: number;
  startedAt: number;
  skipMatching: boolean;
  /** Empty when the refresh rolls out the group's own configuration. */
  templates: Template[];
}

export const isRollingOut = ({ status }: Refresh): boolean => ["Pending", "InProgress", "Baking"].includes(status);
export const isRollingBack = ({ status }: Refresh): boolean => status === "RollbackInProgress";
