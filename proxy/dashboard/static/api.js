// Talks to the server. The token arrives in the address's fragment, and then lives only as long as the tab.

const siblings = new BroadcastChannel("limpet");
const token = () => sessionStorage.getItem("token") ?? "";
const bearer = (secret) => ({ authorization: `Bearer ${secret}` });

siblings.addEventListener("message", ({ data }) => {
  if (data.token) sessionStorage.setItem("token", data.token);
  else if (token()) siblings.postMessage({ token: token() });
});

/** Takes a token or a ticket out of the address. With neither, asks the tab that opened this one. */
export async function signIn() {
  const [, kind, secret, route] = location.hash.match(/^#(token|ticket)=(\w+)(\/.*)?$/) ?? [];
  if (kind) history.replaceState(null, "", `#${route ?? "/"}`);
  if (kind === "token") sessionStorage.setItem("token", secret);
  if (kind === "ticket") {
    const response = await fetch("api/enter", { method: "POST", headers: bearer(secret) }).catch(() => null);
    if (response?.ok) sessionStorage.setItem("token", (await response.json()).token);
  }
  if (!token()) siblings.postMessage({});
}

export function onSharedToken(listener) {
  siblings.addEventListener("message", ({ data }) => data.token && listener());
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
