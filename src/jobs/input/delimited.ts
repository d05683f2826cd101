import Papa from 'papaparse';
import { bestHeader, findHeader, HEADER_SEARCH_ROWS, type Table, tableOf } from './table.ts';
import { readText } from './text.ts';

const SEPARATORS = [',', ';', '\t', '|'];
const HEAD_LENGTH = 2 ** 17;
const MAX_RECORD_LENGTH = 2 ** 25;

/** The separator is the one under which the job's columns appear, so a title or a comma in the text cannot mislead. */
export async function readDelimited(path: string, needed: readonly string[], encoding?: string): Promise<Table> {
  let head = '';
  for await (const text of readText(path, encoding)) {
    head += text;
    if (head.length >= HEAD_LENGTH) break;
  }
  const separators = /\.tsv$/i.test(path) ? ['\t', ...SEPARATORS] : SEPARATORS;
  const header = bestHeader(
    separators.map((separator) => {
      const { data } = Papa.parse<string[]>(head, { delimiter: separator, newline: '\n', preview: HEADER_SEARCH_ROWS });
      return { ...findHeader(data, needed), separator };
    }),
  );
  return tableOf(path, () => readRecords(path, header.separator, encoding), header, needed, header.separator);
}

/** Broken quoting stops the job: it can join any number of rows into one. */
export async function* readRecords(path: string, separator: string, encoding?: string): AsyncGenerator<string[][]> {
  let rest = '';
  let recordCount = 0;
  const brokenAt = (index: number): Error =>
    new Error(
      `${path}, row ${recordCount + index + 1} from the top: a cell begins with a quotation mark and does not end ` +
        'with one. Put quotes around the whole cell, and double those inside it.',
    );
  const parse = (isLast: boolean): string[][] => {
    const parser = new Papa.Parser({ delimiter: separator, newline: '\n' });
    const { data, errors, meta }: Papa.ParseResult<string[]> = parser.parse(rest, 0, !isLast);
    const brokenIndex = errors[0]?.row ?? Infinity;
    if (brokenIndex < data.length) throw brokenAt(brokenIndex);
    recordCount += data.length;
    rest = rest.slice(meta.cursor);
    if (rest.length > MAX_RECORD_LENGTH) throw brokenAt(0);
    return data;
  };
  let parseAtLength = 0;
  for await (const text of readText(path, encoding)) {
    rest += text;
    if (rest.length < parseAtLength) continue;
    yield parse(false);
    // Waiting for twice the text keeps the work on a long record linear.
    parseAtLength = 2 * rest.length;
  }
  yield parse(true);
}
