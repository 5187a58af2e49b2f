// Talks to the server. The token arrives in the address's fragment, and then lives only as long as the tab.

const ANSWER_MILLISECONDS = 1500;

const siblings = new BroadcastChannel("limpet");
const token = () => sessionStorage.getItem("token") ?? "";
const bearer = (secret) => ({ authorization: `Bearer ${secret}` });

let question; // Tells the answers meant for this tab from those meant for another.
let onAnswer = () => {};

// A tab shares only a token that still works, and takes one only if it has none, so a revoked tab stays locked.
siblings.addEventListener("message", async ({ data }) => {
  if (data.question) {
    if ((await get("check", {})).status === 200) siblings.postMessage({ answers: data.question, token: token() });
  } else if (question && data.answers === question && !token()) {
    sessionStorage.setItem("token", data.token);
    onAnswer();
  }
});

/** Takes a token or a ticket out of the address. With neither, asks the other tabs, and gives them time to answer. */
export async function signIn(onLateAnswer) {
  const [, kind, secret, route] = location.hash.match(/^#(token|ticket)=(\w+)(\/.*)?$/) ?? [];
  if (kind) history.replaceState(null, "", `#${route ?? "/"}`);
  if (kind === "token") sessionStorage.setItem("token", secret);
  if (kind === "ticket") {
    const response = await fetch("api/enter", { method: "POST", headers: bearer(secret) }).catch(() => null);
    if (response?.ok) sessionStorage.setItem("token", (await response.json()).token);
  }
  if (token()) return;
  question = Math.random();
  siblings.postMessage({ question });
  await new Promise((resolve) => {
    onAnswer = resolve;
    setTimeout(resolve, ANSWER_MILLISECONDS);
  });
  onAnswer = onLateAnswer;
}

/** The status is 0 if nothing answered. */
export async function get(page, query) {
  if (!token()) return { status: 401 };
  try {
    const response = await fetch(`api/${page}?${new URLSearchParams(query)}`, { headers: bearer(token()) });
    return { status: response.status, data: await response.json().catch(() => ({})) };
  } catch {
    return { status: 0 };
  }
}
