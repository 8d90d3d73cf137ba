use super::*;

fn config(name: &str, user: &str) -> String {
    format!(
        "current-context: {name}
contexts: [{{name: {name}, context: {{cluster: {name}, user: me}}}}]
clusters: [{{name: {name}, cluster: {{server: 'https://{name}.test'}}}}]
users: [{{name: me, user: {user}}}]
"
    )
}

fn text(text: &str) -> Result<Settings, Error> {
    from_text(text, Choice::default(), &Environment::default())
}

struct Home(tempfile::TempDir);

impl Home {
    fn with(files: &[(&str, &[u8])]) -> Self {
        let home = tempfile::tempdir().unwrap();
        for (name, content) in files {
            let path = home.path().join(name);
            std::fs::create_dir_all(path.parent().unwrap()).unwrap();
            std::fs::write(path, content).unwrap();
        }
        Self(home)
    }

    fn load(&self, paths: &[&str], context: Option<&str>) -> Result<Settings, Error> {
        let environment = [("HOME", self.0.path().to_str().unwrap())]
            .into_iter()
            .collect();
        let paths: Vec<_> = paths.iter().map(PathBuf::from).collect();
        from_files(
            &paths,
            Choice {
                context,
                ..Choice::default()
            },
            &environment,
        )
    }
}

#[test]
fn the_first_file_wins_and_paths_are_relative_to_the_file_that_holds_them() {
    let home = Home::with(&[
        (
            "a/config",
            config(
                "a",
                "{client-key: key.pem, tokenFile: ~/token, exec: {command: ./login}}",
            )
            .as_bytes(),
        ),
        ("a/key.pem", b"key of a"),
        ("b/config", config("b", "{token: b}").as_bytes()),
        ("empty", b""),
    ]);
    let paths = ["~/empty", "~/a/config", "~/b/config"];
    assert_eq!(
        home.load(&paths, None).unwrap().cluster.server,
        "https://a.test"
    );

    let Settings { cluster, user, .. } = home.load(&paths, Some("b")).unwrap();
    assert_eq!(cluster.server, "https://b.test");
    assert_eq!(user.token, None);
    assert_eq!(user.key.unwrap(), "key of a");
    assert_eq!(user.token_file.unwrap(), home.0.path().join("token"));
    assert_eq!(user.exec.unwrap().command, home.0.path().join("a/login"));
}

#[test]
fn an_absent_file_is_skipped_only_if_it_could_not_have_chosen_the_context() {
    let home = Home::with(&[("a", config("a", "{}").as_bytes())]);
    let absent =
        |paths: &[&str], context| matches!(home.load(paths, context), Err(Error::Absent(_)));
    assert!(home.load(&["~/a", "~/typo"], None).is_ok());
    assert!(home.load(&["~/typo", "~/a"], Some("a")).is_ok());
    assert!(absent(&["~/typo", "~/a"], None));
    assert!(absent(&["~/a", "~/typo"], Some("b")));
    assert!(absent(&["~/typo"], Some("a")));
}

#[test]
fn json_crlf_byte_order_marks_and_utf16_are_read() {
    let yaml = config("a", "{token: t, client-key-data: '', exec: null}");
    let json = yaml::first(&yaml).unwrap().to_string();
    let windows = format!("\u{feff}{}", yaml.replace('\n', "\r\n"));
    let utf16: Vec<u8> = windows.encode_utf16().flat_map(u16::to_le_bytes).collect();
    for content in [json.as_bytes(), windows.as_bytes(), &utf16] {
        let settings = Home::with(&[("config", content)])
            .load(&["~/config"], None)
            .unwrap();
        assert_eq!(settings.user.token.unwrap(), "t");
        assert_eq!(settings.user.key, None);
    }
}

#[test]
fn errors_name_the_cause_and_quote_nothing() {
    for (content, cause) in [
        (String::new(), "is empty"),
        ("# canary\n".into(), "is empty"),
        ("canary".into(), "not a YAML mapping"),
        ("a: b\nusers: [canary".into(), "not valid YAML"),
        ("users: canary".into(), "users has the wrong type"),
        ("kind: canary".into(), "no current-context"),
        (
            "current-context: b".into(),
            r#"no context named "b". It defines none"#,
        ),
        (
            "users: [{name: canary}, {name: canary}]".into(),
            "same name",
        ),
        (
            config("a", "{as-groups: canary}"),
            "users[0].user.as-groups",
        ),
        (
            config("a", "{client-key-data: canary!}"),
            "client-key-data is not valid base64",
        ),
        (
            config("a", "{client-key: '-----BEGIN canary'}"),
            "PEM where a path belongs",
        ),
        (
            config("a", "{auth-provider: {name: canary}}"),
            "Use an exec plugin",
        ),
        (
            config("a", "{exec: {interactiveMode: Always}}"),
            "needs a terminal",
        ),
        (
            config("a", "{}").replace("user: me", "user: you"),
            r#"no user named "you". It has "me""#,
        ),
        (
            config("a", "{}").replace("cluster: a", "cluster: b"),
            r#"no cluster named "b". It has "a""#,
        ),
    ] {
        let error = text(&content).err().unwrap().to_string();
        assert!(
            error.contains(cause) && !error.contains("canary"),
            "{error}"
        );
    }
}

#[test]
fn content_given_as_a_path_is_not_echoed() {
    let error = Home::with(&[]).load(&[&config("a", "{token: canary}")], None);
    assert!(matches!(error, Err(Error::NotAPath)));
}

#[test]
fn an_oidc_auth_provider_gives_its_id_token() {
    let user = "{auth-provider: {name: oidc, config: {id-token: t}}}";
    assert_eq!(text(&config("a", user)).unwrap().user.token.unwrap(), "t");
}

#[test]
fn untrusted_text_may_neither_run_programs_nor_name_files_even_in_unused_entries() {
    let good = config("a", "{token: t}");
    assert!(from_untrusted(&good).is_ok());
    let unused = |user| {
        good.replace(
            "users: [",
            &format!("users: [{{name: other, user: {user}}}, "),
        )
    };
    for content in [
        unused("{exec: {command: login}}"),
        unused("{auth-provider: {name: oidc}}"),
        unused("{tokenFile: token}"),
        unused("{client-key: key.pem}"),
        unused("{client-certificate: cert.pem}"),
        good.replace("{server", "{certificate-authority: ca.pem, server"),
    ] {
        assert!(
            matches!(from_untrusted(&content), Err(Error::Forbidden(_))),
            "{content}"
        );
    }
}
