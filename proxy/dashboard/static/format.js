// Numbers and names in words. A missing number is "unknown", never zero.

const CLIENTS = { "claude-code": "Claude Code", codex: "Codex", opencode: "opencode", other: "Other client" };
const known = (write) => (value) => (value === null || value === undefined ? "unknown" : write(value));
const withOptions = (options) => {
  const format = new Intl.NumberFormat("en-US", options);
  return known((value) =>
    format
      .format(value || 0)
      .replace("-", "−")
      .replace("K", "k"),
  );
};

export const whole = withOptions({});
export const compact = withOptions({ notation: "compact", maximumSignificantDigits: 3 });
export const percent = withOptions({ style: "percent", minimumFractionDigits: 1, maximumFractionDigits: 1 });
export const score = withOptions({ maximumSignificantDigits: 2 });
const cents = withOptions({ style: "currency", currency: "USD" });
const fractions = withOptions({ style: "currency", currency: "USD", minimumFractionDigits: 4 });
export const dollars = (amount) => (amount && Math.abs(amount) < 0.01 ? fractions : cents)(amount);

export const count = (number, noun) => `${whole(number)} ${noun}${number === 1 ? "" : noun.endsWith("s") ? "es" : "s"}`;
export const clientName = (client) => CLIENTS[client] ?? client;
export const projectName = (path) => path?.split(/[\\/]/).filter(Boolean).at(-1) ?? path ?? "No project";
export const titleOf = (conversation) => conversation.title ?? `Conversation ${conversation.id.slice(0, 8)}`;

const DAY = new Intl.DateTimeFormat(undefined, { month: "short", day: "numeric" });
const MOMENT = new Intl.DateTimeFormat(undefined, {
  month: "short",
  day: "numeric",
  hour: "2-digit",
  minute: "2-digit",
});
export const day = (iso) => DAY.format(new Date(`${iso}T12:00`));
export const moment = (seconds) => MOMENT.format(seconds * 1000);

export function ago(seconds) {
  const minutes = Math.floor((Date.now() / 1000 - seconds) / 60);
  if (minutes < 1) return "just now";
  if (minutes < 60) return `${minutes} min ago`;
  return minutes < 24 * 60 ? `${Math.floor(minutes / 60)} h ago` : DAY.format(seconds * 1000);
}
