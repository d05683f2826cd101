import readExcelFile from 'read-excel-file/node';
import { causeOf, quoted } from '../words.ts';
import { type Cells, looseName } from './columns.ts';
import { bestHeader, findHeader, type Table, tableOf } from './table.ts';

const BATCH_ROWS = 1000;
/** Excel shows this many, and stores binary noise beyond them. */
const SHOWN_DIGITS = 15;

/** With no sheet named, reads the one that has the job's columns. */
export async function readWorkbook(path: string, needed: readonly string[], sheetName?: string): Promise<Table> {
  const sheets = await readExcelFile(path, { trim: false }).catch((error) => {
    throw new Error(`Cannot read ${path} as a workbook: ${causeOf(error)}. Save it again as .xlsx or as CSV.`);
  });
  const named = sheets.filter(({ sheet }) => sheetName === undefined || looseName(sheet) === looseName(sheetName));
  if (named.length === 0) {
    throw new Error(`${path} has no sheet "${sheetName}". Its sheets are ${quoted(sheets.map(({ sheet }) => sheet))}.`);
  }
  const exact = named.filter(({ sheet }) => sheet === sheetName);
  const headers = (exact.length > 0 ? exact : named).map((each) => ({ ...each, ...findHeader(each.data, needed) }));
  const fitting = headers.filter(({ missing }) => missing.length === 0).map(({ sheet }) => sheet);
  if (fitting.length > 1) {
    throw new Error(`${path} has the job's columns on the sheets ${quoted(fitting)}. Choose one with --sheet.`);
  }
  const header = bestHeader(headers);
  return tableOf(`Sheet ${quoted([header.sheet])} of ${path}`, () => inBatches(header.data), header, needed);
}

function* inBatches(records: readonly Cells[]): Generator<Cells[]> {
  for (let start = 0; start < records.length; start += BATCH_ROWS) {
    yield records.slice(start, start + BATCH_ROWS).map((cells) => cells.map(plainCell));
  }
}

function plainCell(cell: unknown): unknown {
  if (cell instanceof Date) {
    const toTheSecond = new Date(Math.round(cell.getTime() / 1000) * 1000);
    // A time of day is stored as a moment of the calendar's day zero.
    return toTheSecond.toJSON()?.replace(/^1899-12-3\dT|(?:T00:00:00)?\.000Z$/g, '');
  }
  return typeof cell === 'number' && !Number.isInteger(cell) ? Number(cell.toPrecision(SHOWN_DIGITS)) : cell;
}
