/** The page and another program may each have begun a turn with the same number. Undo would then take both. */

import { asRecord } from "./cells";
import { Version } from "./merge";

const NUMBERED = ["turn", "revised_in", "answered_in"];

function lastTurn({ cells }: Version): number {
  return cells.reduce((last, { metadata }) => Math.max(last, Number(asRecord(metadata.modelnb).turn) || 0), 0);
}

/** Returns `mine` with its unsaved turns numbered after those that are new in the file. */
export function separateTurns(base: Version, mine: Version, theirs: Version): Version {
  const shared = lastTurn(base);
  const shift = lastTurn(theirs) - shared;
  if (shift <= 0 || lastTurn(mine) <= shared) {
    return mine;
  }
  const renumbered = (holder: unknown) => {
    const entries = Object.entries(asRecord(holder)).map(([key, value]) => {
      return [key, NUMBERED.includes(key) && typeof value === "number" && value > shared ? value + shift : value];
    });
    return Object.fromEntries(entries) as Record<string, unknown>;
  };
  const cells = mine.cells.map((cell) => {
    const { modelnb } = cell.metadata;
    return modelnb ? { ...cell, metadata: { ...cell.metadata, modelnb: renumbered(modelnb) } } : cell;
  });
  const modelnb = asRecord(mine.metadata.modelnb);
  const turns = Array.isArray(modelnb.turns) ? modelnb.turns.map(renumbered) : [];
  return { cells, metadata: { ...mine.metadata, modelnb: { ...modelnb, turns } } };
}
