import { fileURLToPath } from 'node:url';
import ts from 'typescript';

const INPUT = fileURLToPath(new URL('../../src/config/input.ts', import.meta.url));
/** In a file, any value may be `${NAME}`. */
const VARIABLE = { type: 'string', pattern: '\\$\\{' };

/** The JSON Schema of `ConfigInput`, with its doc comments, so that an editor says the same of a file as of code. */
export function configJsonSchema() {
  const program = ts.createProgram([INPUT], { lib: ['lib.es5.d.ts'], types: [] });
  const checker = program.getTypeChecker();

  function schemaOf(type) {
    const members = (type.isUnion() ? type.types : [type]).filter(({ flags }) => !(flags & ts.TypeFlags.Undefined));
    const has = (flag) => members.some(({ flags }) => flags & flag);
    const choices = members.filter((each) => each.isStringLiteral()).map(({ value }) => value);
    const forms = members.filter(({ flags }) => flags & ts.TypeFlags.Object).map(collectionOf);
    if (choices.length > 0) forms.push({ enum: choices }, VARIABLE);
    else if (has(ts.TypeFlags.BooleanLike)) forms.push({ type: ['boolean', 'string'] });
    else if (has(ts.TypeFlags.Number)) forms.push({ type: ['number', 'string'] });
    else if (has(ts.TypeFlags.String)) forms.push({ type: 'string' });
    if (forms.length === 1) return forms[0];
    // Where one value may stand for a list, the list is never empty.
    return { anyOf: forms.map((form) => (form.type === 'array' ? { ...form, minItems: 1 } : form)) };
  }

  function collectionOf(type) {
    if (checker.isArrayType(type)) return { type: 'array', items: schemaOf(type.getNumberIndexType()) };
    const entry = type.getStringIndexType();
    if (entry) return { type: 'object', additionalProperties: schemaOf(entry) };
    const keys = type.getProperties();
    const required = keys.filter(({ flags }) => !(flags & ts.SymbolFlags.Optional)).map(({ name }) => name);
    const properties = Object.fromEntries(keys.map((key) => [key.name, propertyOf(key)]));
    return { type: 'object', properties, ...(required.length > 0 && { required }), additionalProperties: false };
  }

  function propertyOf(key) {
    const description = ts.displayPartsToString(key.getDocumentationComment(checker));
    if (!description) throw new Error(`"${key.name}" needs a doc comment in src/config/input.ts.`);
    return { description, ...schemaOf(checker.getTypeOfSymbol(key)) };
  }

  const exported = checker.getExportsOfModule(checker.getSymbolAtLocation(program.getSourceFile(INPUT)));
  const root = checker.getDeclaredTypeOfSymbol(exported.find(({ name }) => name === 'ConfigInput'));
  return { title: 'Quotaline config', $schema: 'http://json-schema.org/draft-07/schema#', ...schemaOf(root) };
}
