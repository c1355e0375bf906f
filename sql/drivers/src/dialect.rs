//! How each server spells names and text.

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Dialect {
    SqlServer,
    Postgres,
    MySql,
}

impl Dialect {
    pub fn name(self, name: &str) -> String {
        match self {
            Self::SqlServer => nybble_tsql::quote_name(name),
            Self::Postgres => format!("\"{}\"", name.replace('"', "\"\"")),
            Self::MySql => format!("`{}`", name.replace('`', "``")),
        }
    }

    /// Not the login's own, so that every login means the same table by `dbo.sales`.
    pub fn default_schema(self) -> &'static str {
        if self == Self::SqlServer { "dbo" } else { "public" }
    }

    pub fn table(self, schema: &str, table: &str) -> String {
        format!("{}.{}", self.name(schema), self.name(table))
    }

    /// A literal that means `text` whatever the session's settings are.
    pub fn text(self, text: &str) -> String {
        let quoted = text.replace('\'', "''");
        match self {
            // A backslash before a line break would join the lines.
            Self::SqlServer => format!("N'{}'", quoted.replace("\\\n", "\\\\\n\n").replace("\\\r\n", "\\\\\r\n\r\n")),
            Self::Postgres if text.contains('\\') => format!("E'{}'", quoted.replace('\\', "\\\\")),
            Self::MySql if text.contains(['\\', '\0']) => {
                format!("_utf8mb4 X'{}'", text.bytes().map(|byte| format!("{byte:02x}")).collect::<String>())
            }
            Self::Postgres | Self::MySql => format!("'{quoted}'"),
        }
    }
}
