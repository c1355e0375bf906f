//! MIT's Kerberos KDC, for the realm CORP.TEST.

use std::path::PathBuf;
use std::process::Command;

use super::home::{Home, free_port, program, succeed};

pub struct Kdc(Home);

fn command(home: &Home, name: &str) -> Command {
    let mut command = home.command(program(name, ["/usr/sbin".into()]));
    command.env("KRB5_CONFIG", home.path("krb5.conf")).env("KRB5_KDC_PROFILE", home.path("krb5.conf"));
    command
}

impl Kdc {
    pub fn start() -> Self {
        let (mut home, port) = (Home::new(), free_port());
        let folder = home.path("").display().to_string();
        // Nothing is looked up in DNS.
        home.write(
            "krb5.conf",
            format!(
                "[libdefaults]\ndefault_realm = CORP.TEST\ndns_lookup_kdc = false\ndns_lookup_realm = false\n\
                 dns_canonicalize_hostname = false\nrdns = false\nqualify_shortname = \"\"\n\
                 default_ccache_name = FILE:{folder}none\ndefault_client_keytab_name = FILE:{folder}none\n\
                 [realms]\nCORP.TEST = {{\nkdc = 127.0.0.1:{port}\nkdc_listen = 127.0.0.1:{port}\n\
                 kdc_tcp_listen = 127.0.0.1:{port}\ndatabase_name = {folder}principals\nkey_stash_file = {folder}stash\n}}\n\
                 [logging]\nkdc = STDERR\n"
            ),
        );
        succeed(command(&home, "kdb5_util").args(["create", "-s", "-P", "only for tests"]));
        let mut server = command(&home, "krb5kdc");
        server.arg("-n");
        home.start(server, "commencing operation", "KILL");
        Self(home)
    }

    pub fn config(&self) -> PathBuf {
        self.0.path("krb5.conf")
    }

    /// Adds a principal, and returns its keytab.
    pub fn add(&self, principal: &str, password: &str) -> PathBuf {
        let keytab = self.0.path(&format!("{}.keytab", principal.replace(['/', ':'], "-")));
        succeed(command(&self.0, "kadmin.local").args(["addprinc", "-pw", password, principal]));
        succeed(command(&self.0, "kadmin.local").args(["ktadd", "-norandkey", "-k"]).arg(&keytab).arg(principal));
        keytab
    }

    /// Signs in as a principal that has been added, and returns its ticket cache.
    pub fn kinit(&self, principal: &str) -> PathBuf {
        let (keytab, cache) = (format!("{principal}.keytab"), format!("{principal}.tickets"));
        succeed(command(&self.0, "kinit").args(["-k", "-t", &keytab, "-c", &cache, principal]));
        self.0.path(&cache)
    }
}
