/** Starts at a root, a drive, the home or the working folder. `//` may open a Windows share, or a URL with no scheme. */
const PLAINLY_A_PATH = /^(?:(?:\.{1,2}|~|[a-z]:)[/\\]|\\|\/(?!\/))/i;

const ADDRESS_SIGNS = [
  /:\/\//, // A URL with something before it, such as a quote
  /^[a-z+]{2,}[:;]/i, // A scheme without its slashes
  /^(?:rediss?|valkeys?)(?:$|\s|\/\/(?!.*\.(?:db|sqlite3?)$))/i, // Or without its colon
  /:\d{1,5}(?:\/\d*)?(?:$|[?,])/, // A port
  /:.*@/, // A password
  /(?:^|@|\/\/)(?:localhost|\d{1,3}(?:\.\d{1,3}){3}|\[?[\da-f]*:[\da-f]*:[\da-f:]*\]?)(?:\/\d*)?(?:$|\?)/i,
  /^(?:\/\/)?[\w@-]+(?:\.[\w-]+)*\.(?:com|net|org|io|cloud|internal|svc|cluster\.local)(?:\/\d*)?(?:$|\?)/i,
];

/** Any text is a valid name for a file, so a mistyped address would give each instance a store of its own. */
export function looksLikeAddress(store: string): boolean {
  return !PLAINLY_A_PATH.test(store) && ADDRESS_SIGNS.some((sign) => sign.test(store));
}
