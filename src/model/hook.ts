export type HookResult = "CONTINUE" | "ABANDON";

export interface Hook {
  name: string;
  on: "launch" | "terminate";
  heartbeatTimeout: number;
  globalTimeout: number;
  defaultResult: string;
}

/** One instance's wait on one hook. Without a token it means whichever wait is open now. */
export interface ActionAddress {
  group: string;
  hook: string;
  instanceId: string;
  token?: string;
}

export interface Activity {
  startedAt: number;
  isLaunch: boolean;
  /** An instance refresh caused it. */
  byRefresh: boolean;
}
