/*
 * The events of Universal.System. As in TraceEvent, these layouts count whatever a file declares:
 * `dotnet-trace collect-linux` declares each string as a single character.
 */
#include "lib/decode/table.h"

static const nt_field character[] = {FIELD(CHAR8, "")};

#define NUMBER(name) FIELD(VARUINT, name)
#define ADDRESS(name) STYLED(VARUINT, name, HEX)
#define UTF8(name)                                                                                 \
    { name, NT_TYPE_ARRAY, 0, LIST(character) }

static const nt_field process[] = {NUMBER("NamespaceId"), UTF8("Name"), UTF8("NamespaceName")};

/* The merger adds the last two, from the ProcessMappingMetadata event that has that id. */
static const nt_field mapping[] = {
    NUMBER("Id"),     ADDRESS("StartAddress"), ADDRESS("EndAddress"),  ADDRESS("FileOffset"),
    UTF8("FileName"), NUMBER("MetadataId"),    UTF8("SymbolMetadata"), UTF8("VersionMetadata"),
};

static const nt_field symbol[] = {
    NUMBER("Id"), NUMBER("MappingId"), ADDRESS("StartAddress"), ADDRESS("EndAddress"), UTF8("Name"),
};

static const nt_field metadata[] = {NUMBER("Id"), UTF8("SymbolMetadata"), UTF8("VersionMetadata")};

static const nt_table_row *const rows[] = {
    [NT_UNIVERSAL_EXISTING_PROCESS] = EVENT("ExistingProcess", INFO, process, 0),
    [NT_UNIVERSAL_PROCESS_CREATE] = EVENT("ProcessCreate", INFO, process, 0),
    [NT_UNIVERSAL_PROCESS_EXIT] = EMPTY_EVENT("ProcessExit", INFO),
    [NT_UNIVERSAL_MAPPING] = EVENT("ProcessMapping", INFO, mapping, 0),
    [NT_UNIVERSAL_SYMBOL] = EVENT("ProcessSymbol", INFO, symbol, 0),
    [NT_UNIVERSAL_MAPPING_METADATA] = EVENT("ProcessMappingMetadata", INFO, metadata, 0),
};

const nt_table nt_table_universal = LIST(rows);
