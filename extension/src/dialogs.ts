import { Dialog } from "@jupyterlab/apputils";
import { Widget } from "@lumino/widgets";

import { element, input } from "./dom";
import { Confirmation, ModelChoice, Status } from "./protocol";

function body(...children: (Node | string)[]): Widget {
  return new Widget({ node: element("div", "Dialog", ...children) });
}

async function accepted(options: Partial<Dialog.IOptions<unknown>>, withdrawn?: AbortSignal): Promise<boolean> {
  const dialog = new Dialog(options);
  withdrawn?.addEventListener("abort", () => dialog.reject());
  return (await dialog.launch()).button.accept;
}

export function confirm({ title, text, accept, decline }: Confirmation, withdrawn?: AbortSignal): Promise<boolean> {
  const buttons = [Dialog.cancelButton({ label: decline }), Dialog.okButton({ label: accept })];
  return accepted({ title, body: body(text), buttons }, withdrawn);
}

export function confirmGrant(text: string): Promise<boolean> {
  const buttons = [Dialog.cancelButton(), Dialog.warnButton({ label: "Allow" })];
  // A stray Enter must not widen the sandbox.
  return accepted({ title: "Widen the sandbox?", body: body(text), buttons, defaultButton: 0 });
}

export async function tell(title: string, text: Node | string): Promise<void> {
  await accepted({ title, body: body(text), buttons: [Dialog.okButton({ label: "Close" })] });
}

export async function chooseModel(status: Status | null, withdrawn?: AbortSignal): Promise<ModelChoice | null> {
  const model = input("model", "openai/…, anthropic/…, ollama/… or local");
  const keyHint = status?.has_key
    ? "Leave blank to keep the saved key for the same endpoint"
    : "Not needed for a local model";
  const key = input("key", keyHint, "password");
  const url = input("base_url", "Only for another OpenAI-compatible endpoint");
  model.required = true;
  model.value = status?.model ?? "";
  url.value = status?.base_url ?? "";
  const form = body(
    element("p", "", status?.sent ?? ""),
    element("label", "", "Model", model),
    element("label", "", "API key", key),
    element("label", "", "Base URL", url),
  );
  const buttons = [Dialog.cancelButton(), Dialog.okButton({ label: "Use this model" })];
  const options = { title: "Choose a model", body: form, buttons, focusNodeSelector: "input" };
  if (!(await accepted(options, withdrawn)) || !model.value.trim()) {
    return null;
  }
  return { model: model.value.trim(), key: key.value.trim(), base_url: url.value.trim() };
}
