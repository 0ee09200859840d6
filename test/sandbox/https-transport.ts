import { Agent, request as httpsRequest } from "node:https";
import type { ApiRequest, ApiResponse, Transport } from "../../src/kubernetes/transport.ts";

/** The sandbox's own way to an API server, so that a fault in the product's cannot hide itself. */
export function httpsTransport({ url, ca, token }: { url: string; ca: string; token: string }) {
  // More at once would only queue inside the API server, and starve the kubelets' Lease renewals there.
  // The server hangs up on a connection that was idle for 90 s, even as a request sets out on it. So we hang up first.
  const agent = new Agent({ ca, keepAlive: true, maxSockets: 32, timeout: 30_000 });
  const watchAgent = new Agent({ ca });

  function exchange(request: ApiRequest, onLine?: (line: string) => void) {
    const { method, path, query, body, timeoutMs } = request;
    const payload = body === undefined ? "" : JSON.stringify(body);
    const headers = {
      authorization: `Bearer ${token}`,
      "user-agent": "sandbox",
      ...(request.asTable && { accept: "application/json;as=Table;g=meta.k8s.io;v=v1" }),
      "content-type": method === "PATCH" ? "application/merge-patch+json" : "application/json",
      "content-length": Buffer.byteLength(payload),
    };
    const options = { method, headers, agent: onLine ? watchAgent : agent, signal: AbortSignal.timeout(timeoutMs) };
    const outgoing = httpsRequest(`${url}${path}?${new URLSearchParams(query)}`, options);
    let stop: () => void;
    const ended = new Promise<ApiResponse>((resolve, reject) => {
      stop = () => {
        resolve({ status: 200, body: undefined });
        outgoing.destroy();
      };
      outgoing.on("error", reject).on("response", (response) => {
        let text = "";
        response.setEncoding("utf8").on("error", reject);
        response.on("end", () => resolve({ status: response.statusCode, body: parse(text) }));
        response.on("data", (chunk) => {
          text += chunk;
          if (!onLine || response.statusCode !== 200) return;
          const lines = text.split("\n");
          text = lines.pop();
          for (const line of lines) onLine(line);
        });
      });
    });
    outgoing.end(payload);
    return { ended, stop };
  }

  const transport: Transport = {
    request: (request) => exchange(request).ended,
    watch: (request, onEvent) => exchange(request, (line) => onEvent(JSON.parse(line))),
  };
  const close = () => {
    agent.destroy();
    watchAgent.destroy();
  };
  return { ...transport, close };
}

function parse(text: string) {
  try {
    return JSON.parse(text);
  } catch {
    return text;
  }
}
