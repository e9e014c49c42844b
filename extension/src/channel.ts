import { Kernel, KernelMessage } from "@jupyterlab/services";
import { JSONObject, UUID } from "@lumino/coreutils";
import { Signal } from "@lumino/signaling";

import { FromKernel, KERNEL, ToKernel } from "./protocol";

const PART_LENGTH = 500_000;

interface Listener {
  hello(): { path: string; applied: unknown; mime_types: readonly string[] };
  opened(): void;
  receive(message: FromKernel): void;
  restarted(): void;
}

/** Our comm. It is made of bare messages, since `createComm` starts a subshell in some versions of JupyterLab. */
export class Channel {
  private readonly id = UUID.uuid4();
  private dropped = false;

  constructor(
    private readonly kernel: Kernel.IKernelConnection,
    private readonly listener: Listener,
  ) {
    kernel.iopubMessage.connect((_, message) => {
      if (KernelMessage.isCommMsgMsg(message) && message.content.comm_id === this.id) {
        listener.receive(message.content.data as unknown as FromKernel);
      }
    }, this);
    kernel.statusChanged.connect((_, status) => {
      if (status === "restarting" || status === "autorestarting" || status === "dead") {
        listener.restarted();
      } else if (status === "starting" && !this.dropped) {
        // Another client's restart leaves our websocket open.
        listener.restarted();
        this.open();
      }
    }, this);
    kernel.connectionStatusChanged.connect((_, status) => {
      if (status === "connected" && this.dropped) {
        this.open();
      }
      this.dropped = status !== "connected";
    }, this);
  }

  open(): void {
    this.post("comm_open", { target_name: KERNEL, data: { type: "hello", ...this.listener.hello() } });
    this.listener.opened();
  }

  send(message: ToKernel): void {
    const text = JSON.stringify(message);
    if (text.length <= PART_LENGTH) {
      this.post("comm_msg", { data: message });
      return;
    }
    for (let start = 0; start < text.length;) {
      // Half of a surrogate pair would not survive the server.
      const end = start + PART_LENGTH - ((text.codePointAt(start + PART_LENGTH - 1) ?? 0) > 0xffff ? 1 : 0);
      this.post("comm_msg", { data: { type: end < text.length ? "part" : "last_part", text: text.slice(start, end) } });
      start = end;
    }
  }

  /** Runs a `%modelnb` command in its place in the queue. Throws the kernel's error. */
  async magic(command: string, metadata: JSONObject = {}): Promise<void> {
    const request = { code: `%modelnb ${command}`, silent: true, store_history: false, stop_on_error: false };
    const { content } = await this.kernel.requestExecute(request, true, metadata).done;
    if (content.status !== "ok") {
      throw new Error(content.status === "error" ? content.evalue : "The kernel did not run the command.");
    }
  }

  dispose(): void {
    Signal.clearData(this);
    this.post("comm_close", { data: {} });
  }

  private post(msgType: "comm_open" | "comm_msg" | "comm_close", content: object): void {
    if (this.kernel.isDisposed || this.kernel.status === "dead") {
      return;
    }
    const message = KernelMessage.createMessage<KernelMessage.ICommMsgMsg<"shell">>({
      msgType: msgType as "comm_msg",
      channel: "shell",
      session: this.kernel.clientId,
      username: this.kernel.username,
      content: { comm_id: this.id, data: {}, ...content },
    });
    this.kernel.sendShellMessage(message, false, true);
  }
}
