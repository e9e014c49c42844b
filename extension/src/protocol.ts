/** The messages of PROTOCOL.md. */

import type { ICell, INotebookContent, IOutput } from "@jupyterlab/nbformat";

export const KERNEL = "modelnb";

export type NewCell = ICell & { id: string };

export interface Diff {
  id: string;
  lines: string[];
  question: string;
}

export type Edit =
  | ({ op: "diff" } & Diff)
  | { op: "insert"; cell: NewCell; after: string | null }
  | { op: "replace"; id: string; expected: string | null; source: string }
  | { op: "outputs"; id: string; expected: string | null; outputs: IOutput[]; count: number | null; claimed?: boolean }
  | { op: "remove"; id: string; expected: string | null }
  | { op: "convert"; cell: NewCell; expected: string; spare_id: string | null }
  | { op: "cell_metadata"; id: string; values: Record<string, unknown> }
  | { op: "metadata"; values: Record<string, unknown> };

export interface Status {
  tier: string | null;
  model: string | null;
  base_url: string;
  has_key: boolean;
  tokens: number;
  sent: string;
}

export interface Verdict {
  verdict: "running" | "reproduced" | "differs" | "failed" | "unverified";
  causes?: string[];
  reason?: string;
  warning?: string;
  evidence?: string[];
  notes?: string[];
  cells?: { id: string; index: number; status: string; detail: string }[];
}

export interface ShownFinding {
  id: string;
  title: string;
  moves: boolean;
  accepted: boolean;
}

export interface FindingsCell {
  cell: string;
  outdated: boolean;
  findings: ShownFinding[];
}

export interface Step {
  code: string;
  shown: string;
  editable: boolean;
  reason: string | null;
  diff: string[] | null;
}

export interface Confirmation {
  title: string;
  text: string;
  accept: string;
  decline: string;
}

export interface ModelChoice {
  model: string;
  key: string;
  base_url: string;
}

export type Decision = { decision: "run"; code?: string } | { decision: "reject"; remark: string };

export type Request = { id: number } & (
  | { kind: "snapshot"; cell: string }
  | ({ kind: "approval" } & Step)
  | ({ kind: "confirm" } & Confirmation)
  | { kind: "model" }
);

export interface EarlierRun {
  id: string;
  source: string;
  stale: string;
}

export interface StalePlan {
  stale: Record<string, string>;
  run: string[];
  drop: string[];
  keep: string[];
}

export interface Origin {
  key: string;
  value: string | number | null;
  cells: string[];
  columns: string[];
  files: string[];
  parameters: string[];
}

export type Call =
  | { name: "stale"; notebook: INotebookContent; earlier: EarlierRun[] }
  | { name: "explain"; notebook: INotebookContent; cell: string }
  | { name: "markdown"; source: string }
  | { name: "audit" }
  | { name: "findings"; notebook: INotebookContent }
  | { name: "accept_finding"; notebook: INotebookContent; finding: string; accepted: boolean }
  | { name: "report"; notebook: INotebookContent };

export interface Result {
  id: number;
  value?: unknown;
  error?: string;
}

export interface Filled {
  source?: string;
  problem?: string;
  line?: number | null;
  caution?: boolean;
}

export interface Written {
  name: string;
  notes: string[];
}

export type FromKernel =
  | ({ type: "result" } & Result)
  | ({ type: "filled"; cell: string } & Filled)
  | ({ type: "status" } & Status)
  | { type: "edits"; mark: string | null; edits: Edit[] }
  | { type: "accepted"; edits: Edit[]; undo: Edit[] }
  | { type: "run"; cell: string }
  | { type: "turn"; state: "started" | "ended"; cell: string; prove?: boolean }
  | ({ type: "request" } & Request)
  | { type: "withdrawn"; id: number }
  | ({ type: "verdict" } & Verdict)
  | { type: "stale"; path: string; reason: string }
  | { type: "restart"; text: string }
  | { type: "refusal"; id: number; text: string }
  | { type: "mismatch"; text: string }
  | { type: "notice"; text: string };

export type ToKernel =
  | ({ type: "call"; id: number } & Call)
  | { type: "response"; id: number; value: unknown }
  | { type: "verify"; notebook: INotebookContent; auto: boolean }
  | { type: "cancel_verify" }
  | { type: "watch"; notebook: INotebookContent }
  | { type: "grant"; id: number }
  | ({ type: "set_model" } & ModelChoice);
