/** A setting, event or argument that cannot be used. The message names the field. */
export class InputError extends Error {
  override name = "InputError";
}

export const messageOf = (error: unknown): string => (error instanceof Error ? error.message : String(error));
