//! The files of a chart folder. Symbolic links are followed, as Helm follows them.

use std::{
    fs,
    path::{Path, PathBuf},
};

use super::{Error, File, budget::Budget, ignore::Rules};

/// Every file that `.helmignore` leaves in, depth first in name order.
pub fn files(root: &Path) -> Result<Vec<File>, Error> {
    // Say so before reading what may be somebody's whole home folder.
    if !root
        .join("Chart.yaml")
        .try_exists()
        .map_err(Error::reading(root))?
    {
        return Err(Error::NoMetadata);
    }
    let mut budget = Budget::new();
    let ignore = root.join(".helmignore");
    let rules = if ignore.is_file() {
        Rules::parse(&String::from_utf8_lossy(
            &read(&ignore, ".helmignore".into(), &mut budget)?.data,
        ))
    } else {
        Rules::parse("")
    }?;
    let mut walk = Walk {
        rules,
        budget,
        ancestors: Vec::new(),
        files: Vec::new(),
    };
    walk.folder(root, "")?;
    Ok(walk.files)
}

fn read(path: &Path, name: String, budget: &mut Budget) -> Result<File, Error> {
    let file = fs::File::open(path).map_err(Error::reading(path))?;
    budget.read(name, file, Error::reading(path))
}

struct Walk {
    rules: Rules,
    budget: Budget,
    ancestors: Vec<PathBuf>,
    files: Vec<File>,
}

impl Walk {
    fn folder(&mut self, folder: &Path, prefix: &str) -> Result<(), Error> {
        let real = folder.canonicalize().map_err(Error::reading(folder))?;
        if self.ancestors.contains(&real) {
            return Err(Error::LinkLoop(folder.to_owned()));
        }
        self.ancestors.push(real);
        let mut entries = fs::read_dir(folder)
            .and_then(|entries| {
                entries
                    .map(|entry| Ok(entry?.file_name()))
                    .collect::<Result<Vec<_>, _>>()
            })
            .map_err(Error::reading(folder))?;
        entries.sort();
        for entry in entries {
            self.entry(
                &folder.join(&entry),
                format!("{prefix}{}", entry.to_string_lossy()),
            )?;
        }
        self.ancestors.pop();
        Ok(())
    }

    fn entry(&mut self, path: &Path, name: String) -> Result<(), Error> {
        self.budget.spend_on_entry(name.len())?;
        let facts = fs::metadata(path);
        if self
            .rules
            .ignores(&name, facts.as_ref().is_ok_and(fs::Metadata::is_dir))
        {
            return Ok(());
        }
        let facts = facts.map_err(Error::reading(path))?;
        if facts.is_dir() {
            self.folder(path, &format!("{name}/"))
        } else if facts.is_file() {
            self.files.push(read(path, name, &mut self.budget)?);
            Ok(())
        } else {
            Err(Error::Irregular(path.to_owned()))
        }
    }
}
