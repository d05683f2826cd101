import type { Address } from './address.ts';

const CREDENTIALS = 'Write it like redis://:PASSWORD@HOST, or USER:PASSWORD@HOST, percent-encoded.';

/** By what the server or the system said: the fix, and plainer words for the cause where it needs them. */
const FAULTS: readonly (readonly [said: RegExp, fix: string, cause?: string])[] = [
  [/^NOAUTH/, CREDENTIALS, 'the server asks for a password, and the URL has none'],
  [/^WRONGPASS|^ERR invalid password/, CREDENTIALS, 'the server refused the user or password'],
  [/^NOPERM/, "Let the user run scripts, and read and write the keys under the store's prefix."],
  [/^MOVED/, 'It is a cluster: add ?cluster=true to the URL.'],
  [/cluster support disabled/, 'Remove cluster=true from the URL.', 'the server is not a cluster'],
  [/DB index is out of range/, 'Give a lower number after the port, or none.', 'the server has no such database'],
  [/^READONLY/, 'Give the address of the primary.'],
  [/^OOM/, "Raise the server's maxmemory."],
  [/^Unknown RESP type|^Protocol error/, 'Check the host and port.', 'the server there is not Redis'],
  [/wrong version number|packet length too long/, 'Check the port, or use redis://.', 'the server does not use TLS'],
  [/self.signed certificate|unable to (?:verify|get)/, 'Add ?ca= with the path of its certificate authority.'],
  [/does not match certificate/, 'Use a host name that the certificate lists.'],
  [/ECONNREFUSED/, 'Check the host and port, and that the server is running.'],
  [/ENOTFOUND|EAI_AGAIN/, 'Check the name of the host.'],
];

/** All that shows when only one side uses TLS. */
const SILENCE = /^no reply|ECONNRESET|EPIPE|Connection is closed|before secure TLS/;

/** The cause and its fix, as the end of a sentence. An address that `hasWorked` cannot have the wrong scheme. */
export function faultWords(said: string, { tls, password }: Address, hasWorked: boolean): string {
  const quoted = password ? said.replaceAll(password, '…') : said;
  const [, fix, cause = quoted] = FAULTS.find(([sign]) => sign.test(said)) ?? [];
  if (fix) return `${cause}. ${fix}`;
  if (hasWorked || !SILENCE.test(said)) return `${quoted}.`;
  const scheme = tls ? 'does not use TLS, start the URL with redis://' : 'uses TLS, start the URL with rediss://';
  return `${quoted}. If the server ${scheme}. Otherwise check that it is up and can be reached.`;
}
