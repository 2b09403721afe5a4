/** What the server extension sends and takes. docs/reference/server.md describes each key. */

import type { IRenderMime } from '@jupyterlab/rendermime';

export type Tone = 'good' | 'neutral' | 'warning' | 'bad';

/** The `file` of the part that changes the task's own cell. */
export const TASK_CELL = '<cell>';

export interface Row {
  session: string;
  status: string;
  headline: string;
  tone: Tone;
  title: string;
  started: number;
  role: string | null;
  parent: string | null;
  applied: boolean;
  workspace: string;
  notebook: string | null;
  cell: string | null;
}

export interface View extends Row {
  name: string;
  reason: string;
  answer: string;
  sandbox: string;
  source: string | null;
  question: Question | null;
  proposals: Proposal[];
  checks: Check[];
  facts: Fact[];
  listings: { label: string; text: string }[];
  figure: Figure | null;
  plots: Figure[];
  citations: Citation[];
  files: RankedFile[];
  cautions: string[];
  cost: string;
  budget: Allowance[];
  context: Context | null;
  can: Record<'cancel' | 'pause' | 'steer' | 'resume' | 'apply' | 'undo', boolean>;
}

/** In plotly's format. */
export interface Figure {
  data: IRenderMime.IMimeModel['data'][];
  layout?: IRenderMime.IMimeModel['data'];
  frames?: IRenderMime.IMimeModel['data'][];
}

export interface Standing {
  status: 'current' | 'stale' | 'damaged' | 'unknown';
  reason: string;
}

export interface Question {
  kind: string;
  text: string;
  key: string;
  shown: string;
  goes_on: boolean;
}

export interface Proposal {
  choice: number;
  applicable: boolean;
  note: string;
  parts: Part[];
  outlines: Record<string, CellText[]>;
  code: string | null;
  remainder: string | null;
  repeats: string[];
  warnings: string[];
  checks: Check[];
  evidence: { strength: string; caveats: string[] } | null;
  effects: { name: string; text: string; alarming: boolean }[];
  output: string;
  value: string;
  figures: string[];
  table: { columns: string[]; rows: string[][]; length: number } | null;
}

export interface Part {
  key: string;
  path: string;
  file: string;
  action: 'replace' | 'insert' | 'delete' | 'move';
  after: string;
  diff: string;
  cell: { id: string | null; index: number; type: string; to: number | null } | null;
}

export interface CellText {
  id: string | null;
  type: string;
  source: string;
}

export interface Check {
  name: string;
  outcome: 'passed' | 'failed' | 'could not run';
  mark: string;
  hidden: boolean;
  detail: string;
}

export interface Citation {
  place: string;
  file: string | null;
  cell: number | null;
  line: number;
  code: string;
}

export interface RankedFile {
  path: string;
  reasons: string[];
}

export interface Fact {
  label: string;
  value: string;
}

export interface Allowance {
  name: string;
  used: number;
  limit: number;
  text: string;
}

export interface Context {
  window: number;
  parts: { name: string; tokens: number }[];
}

export interface Step {
  index: number;
  time: number;
  text: string;
  tone: Tone;
  diff: string | null;
}

export interface Activity {
  doing: string;
  share: number | null;
}

export interface Plan {
  rows: Fact[];
  capabilities: { name: string; selected: boolean; reason: string }[];
  context: Context | null;
  files: RankedFile[];
  notes: string[];
}

export interface Models {
  models: { name: string; label: string; ready: boolean; detail: string }[];
  default: string;
}

export interface TaskRequest {
  command: 'solve' | 'ask' | 'inspect' | 'answer' | 'resume' | 'fork' | 'recheck';
  line?: string;
  model?: string;
  edit?: string[];
  session?: string;
  expect?: string;
  keep?: string[];
  notebook?: string;
  folder?: string;
  kernel?: string;
  cell?: { id: string; type: string; source: string; execution_count: number | null; error: object | null };
  handover?: string;
}

export type TaskReply = { view: View } | { plan: Plan } | { handover: string; code: string };

export type Message =
  | { type: 'ready' }
  | { type: 'row'; row: Row }
  | { type: 'gone'; session: string }
  | { type: 'session'; view: View; events: Step[] }
  | ({ type: 'activity'; session: string } & Activity)
  | { type: 'error'; session: string | null; message: string };
