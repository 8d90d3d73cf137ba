//! Input that is built to exhaust memory or the stack, or to reach outside the chart.

use std::{fmt::Write as _, io::Write as _};

use flate2::{Compression, write::GzEncoder};
use helm::{
    chart::{self, Chart, Error, File, MAX_FILE_BYTES},
    resolve::{self, resolve},
    set::{self, Typing},
    values::Values,
};
use serde_json::{Value, json};
use tar::{EntryType, Header};
use yaml::{self, MAX_DEPTH, Problem};

const METADATA: &[u8] = b"{apiVersion: v2, name: c, version: 1.0.0}";

pub fn gzip(bytes: &[u8]) -> Vec<u8> {
    let mut encoder = GzEncoder::new(Vec::new(), Compression::fast());
    encoder.write_all(bytes).unwrap();
    encoder.finish().unwrap()
}

/// Writes any name and size, which the tar crate would not.
fn header(name: &str, kind: EntryType, size: usize) -> Vec<u8> {
    let mut header = Header::new_gnu();
    header.as_old_mut().name[..name.len()].copy_from_slice(name.as_bytes());
    header.set_entry_type(kind);
    header.set_size(size as u64);
    header.set_cksum();
    header.as_bytes().to_vec()
}

/// One entry as a gzip member of its own, so that repeating it is cheap.
fn entry(name: &str, data: &[u8]) -> Vec<u8> {
    let mut bytes = [&header(name, EntryType::Regular, data.len()), data].concat();
    bytes.resize(bytes.len().next_multiple_of(512), 0);
    gzip(&bytes)
}

fn archive(entries: &[u8]) -> Vec<u8> {
    [&entry("c/Chart.yaml", METADATA), entries].concat()
}

fn refusal(archive: &[u8]) -> String {
    Chart::from_archive(archive)
        .map(drop)
        .unwrap_err()
        .to_string()
}

fn problem(text: &str) -> Problem {
    yaml::first(text).map(drop).unwrap_err().problem
}

#[test]
fn an_archive_may_expand_to_100_mib_however_the_bytes_are_hidden() {
    let full = entry("c/zeros", &vec![0; MAX_FILE_BYTES]);
    assert_eq!(
        Chart::from_archive(&archive(&full.repeat(19)))
            .unwrap()
            .files
            .len(),
        19
    );

    let mebibyte = gzip(&vec![b'a'; 1 << 20]);
    let hidden_in = |kind| [gzip(&header("c/x", kind, 1 << 30)), mebibyte.repeat(1024)].concat();
    let subchart = |name| entry(name, &archive(&full.repeat(11)));
    for entries in [
        full.repeat(200),
        hidden_in(EntryType::GNULongName),
        hidden_in(EntryType::Directory),
        [subchart("c/charts/a.tgz"), subchart("c/charts/b.tgz")].concat(),
    ] {
        assert!(refusal(&archive(&entries)).ends_with("the chart expands to more than 100 MiB"));
    }
}

#[test]
fn a_file_may_have_5_mib() {
    let large = vec![0; MAX_FILE_BYTES + 1];
    assert_eq!(
        refusal(&archive(&entry("c/large", &large))),
        r#"the file "large" is larger than 5 MiB"#
    );
    let folder = lab::chart::write("c", "1.0.0", &[]);
    folder.write("large", large);
    assert!(matches!(
        chart::load(folder.path()),
        Err(Error::FileTooLarge(_))
    ));
    folder.write(".helmignore", "large");
    assert!(chart::load(folder.path()).is_ok());
}

#[test]
fn no_entry_may_leave_the_chart() {
    for name in [
        "c/../x",
        "c/a/../../x",
        "c//etc/x",
        "/etc/x",
        "../x",
        r"c\..\x",
        "c/C:/x",
        "Chart.yaml",
    ] {
        assert!(
            matches!(
                Chart::from_archive(&archive(&entry(name, b""))),
                Err(Error::Outside(_))
            ),
            "{name}"
        );
    }
    let inside = Chart::from_archive(&archive(&entry("c/a/./../b", b""))).unwrap();
    assert_eq!(inside.files[0].name, "b");
}

#[test]
fn a_link_in_an_archive_is_not_followed() {
    let outside = lab::Folder::new();
    let mut tar = tar::Builder::new(Vec::new());
    let mut link = Header::new_gnu();
    link.set_entry_type(EntryType::Symlink);
    link.set_size(0);
    tar.append_link(&mut link, "c/link", outside.write("secret", "hunter2"))
        .unwrap();
    let chart = Chart::from_archive(&archive(&gzip(&tar.into_inner().unwrap()))).unwrap();
    assert_eq!(
        chart.files,
        [File {
            name: "link".into(),
            data: "".into()
        }]
    );
}

#[test]
fn an_archive_that_is_cut_short_is_refused() {
    let whole = archive(&entry("c/file", &[7; 2000]));
    assert_eq!(
        refusal(&whole[..whole.len() - 20]),
        "the archive is damaged or cut short"
    );
    let short_entry = gzip(&[header("c/file", EntryType::Regular, 2000), vec![7; 100]].concat());
    assert_eq!(
        refusal(&archive(&short_entry)),
        "the archive is damaged or cut short"
    );
}

#[test]
fn a_folder_with_a_link_loop_or_a_socket_is_refused() {
    let folder = lab::chart::write("c", "1.0.0", &[]);
    let _socket = std::os::unix::net::UnixListener::bind(folder.path().join("socket")).unwrap();
    assert!(matches!(
        chart::load(folder.path()),
        Err(Error::Irregular(_))
    ));
    std::os::unix::fs::symlink(".", folder.path().join("loop")).unwrap();
    assert!(matches!(
        chart::load(folder.path()),
        Err(Error::LinkLoop(_))
    ));
}

#[test]
fn subcharts_nest_20_deep() {
    let nested = |depth| {
        (0..depth).fold(archive(&[]), |inner, _| {
            archive(&entry("c/charts/c.tgz", &inner))
        })
    };
    assert!(Chart::from_archive(&nested(20)).is_ok());
    assert!(refusal(&nested(21)).ends_with("subcharts are nested more than 20 deep"));
}

#[test]
fn dependency_aliases_cannot_multiply_without_end() {
    let aliases: Value = (0..30)
        .map(|n| json!({"name": "c", "version": "*", "alias": format!("a{n}")}))
        .collect();
    let metadata = json!({"name": "c", "version": "1.0.0", "dependencies": aliases}).to_string();
    let level = |inner: Vec<u8>, _| {
        [
            entry("c/Chart.yaml", metadata.as_bytes()),
            entry("c/charts/c.tgz", &inner),
        ]
        .concat()
    };
    let chart = Chart::from_archive(&(0..8).fold(archive(&[]), level)).unwrap();
    assert_eq!(
        resolve(&chart, &Values::new()).err(),
        Some(resolve::Error::TooLarge)
    );
}

#[test]
fn globals_cannot_multiply_without_end() {
    let values = json!({"global": {"large": "x".repeat(4 << 20)}}).to_string();
    let file = |name: String, data: String| File {
        name,
        data: data.into(),
    };
    let subcharts = (0..1000).map(|n| {
        file(
            format!("charts/c{n}/Chart.yaml"),
            format!("{{name: c{n}, version: 1.0.0}}"),
        )
    });
    let own = [
        file("Chart.yaml".into(), "{name: c, version: 1.0.0}".into()),
        file("values.yaml".into(), values),
    ];
    let chart = Chart::from_files(subcharts.chain(own).collect()).unwrap();
    assert_eq!(
        resolve(&chart, &Values::new()).err(),
        Some(resolve::Error::TooLarge)
    );
}

#[test]
fn an_import_cannot_put_a_map_inside_itself() {
    let imports = "[{child: a, parent: x}, {child: a, parent: x.inner}]";
    let folder = lab::chart::write(
        "c",
        "1.0.0",
        &[
            (
                "requirements.yaml",
                &format!("dependencies: [{{name: sub, import-values: {imports}}}]"),
            ),
            ("charts/sub/Chart.yaml", "{name: sub, version: 1.0.0}"),
            ("charts/sub/values.yaml", "a: {b: 1}"),
        ],
    );
    let chart = chart::load(folder.path()).unwrap();
    assert_eq!(
        resolve(&chart, &Values::new()).err(),
        Some(resolve::Error::ImportDepth)
    );
}

#[test]
fn yaml_aliases_cannot_multiply_without_end() {
    let mut laughs = String::from("a0: &a0 [lol]\n");
    for n in 1..30 {
        writeln!(
            laughs,
            "a{n}: &a{n} [{}]",
            format!("*a{},", n - 1).repeat(9)
        )
        .unwrap();
    }
    assert_eq!(problem(&laughs), Problem::Expansion);
    assert_eq!(
        problem(&format!(
            "a: &a {}\nb: [{}]",
            "x".repeat(100_000),
            "*a,".repeat(1000)
        )),
        Problem::Expansion
    );
    assert_eq!(problem("a: &a [*a]"), Problem::UnknownAnchor);
}

#[test]
fn yaml_nests_120_deep() {
    let nested =
        |depth: usize, inner: &str| format!("{}{inner}{}", "[".repeat(depth), "]".repeat(depth));
    assert!(yaml::first(&nested(MAX_DEPTH, "")).is_ok());
    for text in [
        nested(MAX_DEPTH + 1, ""),
        nested(1_000_000, ""),
        "- ".repeat(1_000_000),
        "{a: ".repeat(1_000_000),
        format!("a: &a {}\nb: {}", nested(100, ""), nested(100, "*a")),
    ] {
        assert_eq!(problem(&text), Problem::Depth);
    }
}

#[test]
fn yaml_cannot_fill_memory_with_tiny_maps() {
    assert_eq!(
        problem(&format!("[{}]", "{a},".repeat(1_000_000))),
        Problem::Size
    );
}

#[test]
fn set_cannot_build_huge_or_deep_lists() {
    let apply = |text: String| set::apply(&mut Values::new(), &text, Typing::Inferred);
    assert_eq!(apply("a[65536]=1".into()), Ok(()));
    assert_eq!(
        apply(format!("a{}=1", "[65536]".repeat(50))),
        Err(set::Error::Size)
    );
    assert_eq!(
        apply(format!("a{}=1", "[0]".repeat(1_000_000))),
        Err(set::Error::Depth)
    );
}
