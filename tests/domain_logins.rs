//! NTLM and Kerberos, against a real KDC and the scripted SQL Server.

use std::path::Path;

use crate::support::servers::tds::{Domain, Options, Reply, Tds};
use crate::support::servers::{Kdc, certificate};
use crate::support::{Outcome, Scratch};

const PASSWORD: &str = "hunter-é2";

fn server(tls: bool, domain: Domain) -> Tds {
    let server = Tds::with(Options { tls, domain, ..Options::default() });
    server.reply("SELECT|EXEC", Reply::error(50_001, "logged in"));
    server
}

/// No attempt gets past its first query, which the server refuses.
fn attempt(server: &Tds, options: &str, variables: &[(&str, &Path)]) -> Outcome {
    let (scratch, location) = (Scratch::new(), format!("Server=localhost,{};Database=Sales;{options}", server.port));
    let mut command = scratch.command(&["replication", "topology", "--warehouse", &location]);
    let outcome = Outcome::from(command.envs(variables.iter().copied()).output().unwrap());
    assert!(!outcome.stderr.contains("hunter"), "{}", outcome.stderr);
    outcome
}

#[test]
fn ntlm_signs_in_under_each_kind_of_encryption() {
    let scratch = Scratch::new();
    scratch.write("users", format!("CORP:loader:{PASSWORD}\nCORP:müller:{PASSWORD}\n"));
    let domain = Domain { variables: vec![("NTLM_USER_FILE", scratch.path("users").into())], ..Domain::default() };
    let (server, plain) = (server(true, domain.clone()), server(false, domain));
    let login = format!("Integrated Security=true;User ID=CORP\\loader;Password={PASSWORD}");
    let ca_file = format!("ca_file={}", certificate().authority().display());
    for (options, is_encrypted) in [
        (ca_file.clone(), true),
        (format!("{ca_file};Encrypt=strict"), true),
        ("TrustServerCertificate=true".into(), true),
        ("Encrypt=false".into(), false),
        ("Encrypt=disable".into(), false),
    ] {
        attempt(&server, &format!("{login};{options}"), &[]).says(&["logged in"]);
        let seen = server.logins().pop().unwrap();
        assert_eq!((&*seen.user, &*seen.password, &*seen.database), ("CORP\\loader", "", "Sales"), "{options}");
        assert_eq!((&*seen.application, seen.is_encrypted), ("nybble", is_encrypted), "{options}");
    }
    let as_jdbc =
        format!("integratedSecurity=true;authenticationScheme=NTLM;domain=CORP;user=müller;password={PASSWORD}");
    attempt(&server, &format!("{as_jdbc};{ca_file}"), &[]).says(&["logged in"]);

    attempt(&server, &format!("{login}x;{ca_file}"), &[]).fails(1, &["Login failed", "check the account"]);
    attempt(&server, &login, &[]).fails(1, &["not trusted", "ca_file=FILE"]);
    attempt(&plain, &login, &[]).fails(1, &["does not offer encryption"]);
    assert!(plain.logins().is_empty());
    attempt(&plain, &format!("{login};Encrypt=false"), &[]).says(&["logged in"]);
    attempt(&plain, "Integrated Security=true;Authentication Scheme=NTLM", &[]).fails(2, &["needs a user"]);
}

#[test]
fn kerberos_signs_in_from_a_ticket_cache_a_keytab_or_a_password() {
    let kdc = Kdc::start();
    let (config, keytab, tickets) = (kdc.config(), kdc.add("loader", PASSWORD), kdc.kinit("loader"));
    let service = kdc.add("MSSQLSvc/db1.corp.test:1433", "the service's");
    let domain = |keytab: &Path| Domain {
        variables: vec![("KRB5_CONFIG", config.clone().into()), ("KRB5_KTNAME", keytab.into())],
        ..Domain::default()
    };
    let login = |server: &Tds, options: &str, cache: Option<&Path>| {
        let variables: Vec<_> =
            [("KRB5_CONFIG", &*config)].into_iter().chain(cache.map(|it| ("KRB5CCNAME", it))).collect();
        attempt(server, &format!("TrustServerCertificate=true;{options}"), &variables)
    };
    let named = |options: &str| format!("Integrated Security=SSPI;Server SPN=MSSQLSvc/db1.corp.test:1433;{options}");
    for joins_last_token in [false, true] {
        let server = server(true, Domain { joins_last_token, ..domain(&service) });
        login(&server, &named(""), Some(&tickets)).says(&["logged in"]);
        login(&server, &named(&format!("ticket_cache={}", tickets.display())), None).says(&["logged in"]);
        login(&server, &named(&format!("keytab={}", keytab.display())), None).says(&["logged in"]);
        login(&server, &named(&format!("keytab={};UID=loader@CORP.TEST", keytab.display())), None).says(&["logged in"]);
        let password = format!("authentication_scheme=kerberos;UID=CORP\\loader;PWD={PASSWORD}");
        login(&server, &named(&password), None).says(&["logged in"]);
        assert!(server.logins().iter().all(|login| login.user == "loader@CORP.TEST" && login.password.is_empty()));

        login(&server, &named(&format!("{password}x")), None).fails(1, &["Kerberos failed"]);
        login(&server, &named(""), None).fails(1, &["Kerberos failed", "kinit"]);
        login(&server, &named("keytab=absent"), None).fails(2, &["cannot read the keytab absent"]);
        login(&server, "Integrated Security=SSPI", Some(&tickets)).fails(1, &["MSSQLSvc/localhost:", "server_spn"]);
    }

    // Without server_spn, the service is named after the host and port.
    let own_key = config.with_file_name("own.keytab");
    let server_with_own_name = server(true, domain(&own_key));
    std::fs::rename(kdc.add(&format!("MSSQLSvc/localhost:{}", server_with_own_name.port), "its own"), own_key).unwrap();
    login(&server_with_own_name, "Trusted_Connection=yes", Some(&tickets)).says(&["logged in"]);

    let impostor = server(true, Domain { is_impostor: true, ..domain(&service) });
    login(&impostor, &named(""), Some(&tickets)).fails(1, &["did not prove"]);
    assert!(impostor.requests().is_empty());
}
