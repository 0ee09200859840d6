import { MAX_NOTE_BYTES } from "../model/node.ts";
/** Joins `parts` into as few notes as will hold them all, each beginning with `lead`. */
export function packNotes(lead: string, parts: readonly string[]): string[] {
  const notes: string[] = [];
  for (const part of parts) {
    const longer = `${notes.at(-1)}; ${part}`;
    if (notes.length > 0 && Buffer.byteLength(longer) <= MAX_NOTE_BYTES) notes[notes.length - 1] = longer;
    else notes.push(`${lead}: ${part}`);
  }
  return notes.length > 0 ? notes : [lead];
}
