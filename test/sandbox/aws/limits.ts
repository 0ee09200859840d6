/** EC2's published bucket for reads. AWS gives no figures for Auto Scaling, which is assumed to have the same. */
const BUCKET = { burst: 100, perSecond: 20 };

/** How slow and how limited an account is taken to be. */
export const AS_AWS = { latencyMs: [30, 80], throttle: { autoscaling: BUCKET, ec2: BUCKET } } as const;
