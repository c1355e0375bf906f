use super::*;

fn parse(location: &str) -> Settings {
    Settings::parse(location).unwrap_or_else(|error| panic!("{location}: {error}"))
}

fn refusal(location: &str) -> String {
    let error = Settings::parse(location).err().unwrap_or_else(|| panic!("{location} was taken"));
    format!("{error}: {}", error.help().unwrap_or_default())
}

#[test]
fn every_spelling_names_the_same_place() {
    for (location, expected) in [
        ("sqlserver://sa:x@db1:1444/Sales?encrypt=true", "db1:1444/Sales"),
        ("MSSQL://sa:x@db1\\PROD/My%20Sales", "db1\\PROD/My Sales"),
        ("sqlserver://sa:x@db1%5CPROD?database=Sales", "db1\\PROD/Sales"),
        ("sqlserver://sa:x@[::1]:1444", "[::1]:1444"),
        ("sqlserver://sa:x@[::1]/Sales", "[::1]/Sales"),
        ("sqlserver://db1:1444;databaseName=Sales;user=me@corp;password={x};", "db1:1444/Sales"),
        ("jdbc:sqlserver://;serverName=db1;instanceName=PROD;user=sa", "db1\\PROD"),
        ("Server=tcp:db1,1444;Initial Catalog=Sales;User ID=sa;Pooling=False", "db1:1444/Sales"),
        (" data source = .\\SQLEXPRESS ; uid = sa ;\r\n", "localhost\\SQLEXPRESS"),
        ("Server=(local)\\MSSQLSERVER;Integrated Security=SSPI", "localhost"),
    ] {
        assert_eq!(parse(location).location(), format!("sqlserver://{expected}"));
    }
}

#[test]
fn a_password_may_hold_anything() {
    let mut random = fastrand::Rng::with_seed(6);
    let alphabet: Vec<char> = "@:/?#;&= '\"{}[]\\é😀z%".chars().collect();
    for _ in 0..300 {
        let password: String = (0..random.usize(1..9)).map(|_| alphabet[random.usize(..alphabet.len())]).collect();
        let encoded = percent_encoding::utf8_percent_encode(&password, percent_encoding::NON_ALPHANUMERIC);
        for location in [
            format!("sqlserver://sa:{password}@db1/Sales"),
            format!("sqlserver://sa:{password}@db1/Sales?application_name=a@b"),
            format!("sqlserver://db1/Sales?user=sa&password={encoded}"),
            format!("sqlserver://db1;user=sa;password={{{}}};database=Sales", password.replace('}', "}}")),
            format!("Server=db1;UID=sa;Password=\"{}\";Database=Sales", password.replace('"', "\"\"")),
        ] {
            let settings = parse(&location);
            assert!(settings.login == Login::Password { user: "sa".into(), password: password.clone() }, "{location}");
            assert_eq!(settings.location(), "sqlserver://db1/Sales");
        }
    }
}

#[test]
fn certificates_are_verified_unless_the_string_says_otherwise() {
    for (options, encryption, trust) in [
        ("", EncryptionLevel::Required, Trust::System),
        ("TrustServerCertificate=True", EncryptionLevel::Required, Trust::Anyone),
        ("Encrypt=Strict;ca_file=ca.pem", EncryptionLevel::Strict, Trust::Authority("ca.pem".into())),
        ("Encrypt=False", EncryptionLevel::Off, Trust::Anyone),
    ] {
        let settings = parse(&format!("Server=db1;UID=sa;{options}"));
        assert_eq!((settings.encryption, settings.trust, settings.command_timeout), (encryption, trust, None));
    }
}

#[test]
fn mistakes_are_named_without_any_of_the_password() {
    for (location, expected) in [
        ("sqlserver://sa:hunter@db1?encrpyt=no", "encrpyt is not a SQL Server option that nybble knows: did you mean"),
        ("Server=db1;UID=sa;PWD=a;hunter=2", "a setting after the password is not"),
        ("Server=db1;UID=sa;PWD=a;hunter", "setting 4 of the SQL Server connection string has no ="),
        ("Server=db1;UID=sa;PWD='hunter", "setting 3 of the SQL Server connection string does not end"),
        ("sqlserver://db1?user=sa&password=a&hunter=2", "a setting after the password is not"),
        ("sqlserver://sa:hunter/db", "is not a host"),
        ("sqlserver://sa:hunter@db1:99999", "is not a host"),
        ("sqlserver://sa:hunter@db1?encrypt=maybe", "encrypt must be true, false, strict or disable"),
        ("sqlserver://sa:hunter@db1?ca_file=a&trust_server_certificate=yes", "not both"),
        ("sqlserver://db1", "names no user"),
        ("Server=db1;Authentication=Active Directory Default", "az account get-access-token"),
        ("Server=(localdb)\\MSSQLLocalDB", "over TCP"),
    ] {
        let message = refusal(location);
        assert!(message.contains(expected) && !message.contains("hunter"), "{location}: {message}");
    }
}
