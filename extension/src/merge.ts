/** A three-way merge of notebooks by cell id. "Mine" is the page's document, and "theirs" is the file. */

import type { IAttachments, INotebookContent, IOutput } from "@jupyterlab/nbformat";
import { JSONExt, PartialJSONValue, UUID } from "@lumino/coreutils";

import { asRecord } from "./cells";

type Metadata = Record<string, unknown>;

export interface SavedCell {
  id: string;
  cell_type: string;
  source: string;
  metadata: Metadata;
  attachments?: IAttachments;
  outputs?: IOutput[];
  execution_count?: number | null;
}

export interface Version {
  cells: SavedCell[];
  metadata: Metadata;
}

export interface Merged extends Version {
  /** The ids of the user's cells that the file has changed too, or of the copy where the user has deleted one. */
  conflicts: string[];
}

const COPY_HEADING = "# Another program saved this version of a cell that you had changed too. It does not run.";

export function same(first: unknown, second: unknown): boolean {
  return JSONExt.deepEqual((first ?? null) as PartialJSONValue, (second ?? null) as PartialJSONValue);
}

function joined(text: unknown): string {
  return Array.isArray(text) ? text.join("") : String(text);
}

/** Returns a notebook in the one form in which the page's JSON and the server's can be compared. It trusts no cell. */
export function versionOf(notebook: INotebookContent): Version {
  const cells = (notebook.cells as unknown as SavedCell[]).map((cell) => {
    const metadata = { ...cell.metadata };
    delete metadata.trusted;
    const outputs = cell.outputs?.map((output) => {
      return output.output_type === "stream" ? { ...output, text: joined(output.text) } : output;
    });
    return { ...cell, source: joined(cell.source), metadata, outputs };
  });
  return { cells, metadata: notebook.metadata };
}

function sameText(first?: SavedCell, second?: SavedCell): boolean {
  return (
    first?.cell_type === second?.cell_type &&
    first?.source === second?.source &&
    same(first?.attachments ?? {}, second?.attachments ?? {})
  );
}

export function sameResult(first?: SavedCell, second?: SavedCell): boolean {
  return same(first?.execution_count, second?.execution_count) && same(first?.outputs, second?.outputs);
}

function byId({ cells }: Version): Map<string, SavedCell> {
  return new Map(cells.map((cell) => [cell.id, cell]));
}

/** Returns the ids of the code cells that are new in `after`, or have other code or results there. */
function renewedCells(before: Version, after: Version): Set<string> {
  const old = byId(before);
  const code = after.cells.filter((cell) => cell.cell_type === "code" && cell.source.trim());
  const renewed = code.filter((cell) => !sameText(cell, old.get(cell.id)) || !sameResult(cell, old.get(cell.id)));
  return new Set(renewed.map(({ id }) => id));
}

/** Returns the ids of the cells that the other program has run. A cell may have run again with the same result. */
export function cellsRunInFile(base: Version, theirs: Version): Set<string> {
  const [old, now] = [base, theirs].map(({ metadata }) => asRecord(asRecord(metadata.modelnb).verdict));
  const isNewlyProved = now.verdict === "reproduced" && !now.stale && !same(old, now);
  return isNewlyProved ? new Set(byId(theirs).keys()) : renewedCells(base, theirs);
}

/** Returns whether `theirs` has none of the edits that lead from `before` to `saved`, as when two saves have crossed. */
export function lacksSave(before: Version, saved: Version, theirs: Version): boolean {
  const [old, written, found] = [byId(before), byId(saved), byId(theirs)];
  const edited = [...old.keys(), ...written.keys()].filter((id) => !sameText(old.get(id), written.get(id)));
  return edited.length > 0 && edited.every((id) => sameText(old.get(id), found.get(id)));
}

function byTurn(entries: unknown): Metadata {
  const listed: unknown[] = Array.isArray(entries) ? entries : [];
  return Object.fromEntries(listed.map((entry) => [String(asRecord(entry).turn), entry]));
}

/** Each key that the file has changed gets the file's value. Our metadata and its turns are merged one by one too. */
function mergeMetadata(base: Metadata, mine: Metadata, theirs: Metadata): Metadata {
  const entries = Object.keys({ ...mine, ...theirs }).map((key): [string, unknown] => {
    if (same(base[key], theirs[key])) {
      return [key, mine[key]];
    }
    if (key === "modelnb" && !same(base[key], mine[key])) {
      return [key, mergeMetadata(asRecord(base[key]), asRecord(mine[key]), asRecord(theirs[key]))];
    }
    if (key === "turns" && !same(base[key], mine[key])) {
      const [old, own, their] = [base, mine, theirs].map(({ turns }) => byTurn(turns));
      return [key, Object.values(mergeMetadata(old, own, their))];
    }
    return [key, theirs[key]];
  });
  return Object.fromEntries(entries.filter(([, value]) => value !== undefined));
}

function mergeCell(base: SavedCell | undefined, mine: SavedCell, theirs: SavedCell): SavedCell {
  const metadata = mergeMetadata(base?.metadata ?? {}, mine.metadata, theirs.metadata);
  if (sameText(base, mine) && !sameText(base, theirs)) {
    return { ...theirs, metadata };
  }
  const hasTheirCode = sameText(mine, theirs) || sameText(base, theirs);
  if (hasTheirCode && mine.cell_type === theirs.cell_type && sameResult(base, mine)) {
    return { ...mine, metadata, outputs: theirs.outputs, execution_count: theirs.execution_count };
  }
  return { ...mine, metadata };
}

function copyThatDoesNotRun({ source }: SavedCell): SavedCell {
  return { id: UUID.uuid4(), cell_type: "raw", source: `${COPY_HEADING}\n${source}`, metadata: {} };
}

/** Returns the ids of both sides in one order. The file's order holds unless the user has moved cells. */
function mergeOrder(base: Version, mine: Version, theirs: Version): string[] {
  const all = [base, mine, theirs].map(byId);
  const isCommon = (id: string) => all.every((cells) => cells.has(id));
  const [old, own, their] = all.map((cells) => [...cells.keys()].filter(isCommon));
  const common = (same(old, own) ? their : own).values();
  const order = mine.cells.map(({ id }) => (isCommon(id) ? (common.next().value as string) : id));
  let place = 0;
  for (const { id, metadata } of theirs.cells) {
    // A revised step's old code goes above that step, and the cells that follow go below it.
    const revised = String(asRecord(metadata.modelnb).was);
    if (!all[1].has(id)) {
      order.splice(all[1].has(revised) ? order.indexOf(revised) : place, 0, id);
    }
    place = Math.max(order.indexOf(id), order.indexOf(revised)) + 1;
  }
  return order;
}

/** Returns the id of the cell that stands for this one after the file's revisions. */
function latestRevision(id: string, theirs: Version): string {
  const folded = theirs.cells.map(({ metadata }) => asRecord(metadata.modelnb)).filter((each) => each.replaced_by);
  const successors = new Map(folded.map(({ was, replaced_by }) => [was, String(replaced_by)]));
  for (let next; (next = successors.get(id)); id = next) {
    successors.delete(id);
  }
  return id;
}

/** Where both sides have changed a cell, the user's text stays, and the file's is kept beside it as a raw cell. */
export function merge(base: Version, mine: Version, theirs: Version): Merged {
  const [old, own, their] = [base, mine, theirs].map(byId);
  const onlyMine = mine.cells.filter((cell) => !their.has(cell.id) && !sameText(cell, old.get(cell.id)));
  const rivals = new Map(onlyMine.map(({ id }) => [latestRevision(id, theirs), id]));
  const cells: SavedCell[] = [];
  const conflicts = new Set<string>();
  for (const id of mergeOrder(base, mine, theirs)) {
    const [was, myCell, theirCell] = [old.get(id), own.get(id), their.get(id)];
    const isConflict = !sameText(was, myCell) && !sameText(was, theirCell) && !sameText(myCell, theirCell);
    if (myCell && theirCell) {
      cells.push(mergeCell(was, myCell, theirCell));
    } else if (myCell && !sameText(was, myCell)) {
      cells.push(myCell);
    } else if (theirCell && !was && !rivals.has(id)) {
      cells.push(theirCell);
    }
    const rival = was ? undefined : rivals.get(id);
    if (theirCell && (isConflict || rival)) {
      const copy = copyThatDoesNotRun(theirCell);
      cells.push(copy);
      conflicts.add(rival ?? (myCell ? id : copy.id));
    } else if (isConflict) {
      conflicts.add(id);
    }
  }
  const merged = { cells, metadata: mergeMetadata(base.metadata, mine.metadata, theirs.metadata) };
  return { ...(renewedCells(theirs, merged).size ? withStaleVerdict(merged) : merged), conflicts: [...conflicts] };
}

/** The file's verdict says nothing of the user's unsaved code and results. */
function withStaleVerdict(version: Version): Version {
  const modelnb = asRecord(version.metadata.modelnb);
  const verdict = asRecord(modelnb.verdict);
  if (!verdict.verdict || verdict.verdict === "unverified") {
    return version;
  }
  return {
    ...version,
    metadata: { ...version.metadata, modelnb: { ...modelnb, verdict: { ...verdict, stale: true } } },
  };
}
