//! The arguments by which a command finds a broker's settings.

use std::path::PathBuf;

use super::{Failure, bad_arguments};
use crate::settings::{Settings, SettingsBuilder};

#[derive(clap::Args)]
pub(super) struct SettingsArguments {
    /// Settings as Java properties, such as Kafka's server.properties or RocketMQ's broker.conf; a later file beats an
    /// earlier one
    #[arg(value_name = "FILE")]
    files: Vec<PathBuf>,

    /// Where to keep data [default: ./data]
    #[arg(long, value_name = "DIR")]
    data_dir: Option<String>,

    /// Set one setting; may be repeated
    #[arg(long = "override", value_name = "KEY=VALUE")]
    overrides: Vec<String>,
}

impl SettingsArguments {
    /// The file, the process's environment and the flags, ready for a command to add its own.
    pub fn into_builder(self) -> Result<SettingsBuilder, Failure> {
        let builder = Settings::builder().environment(std::env::vars_os());
        let mut builder = self.files.into_iter().fold(builder, SettingsBuilder::file);
        for pair in &self.overrides {
            let Some((key, value)) = pair.split_once('=').filter(|(key, _)| !key.trim().is_empty()) else {
                return bad_arguments("--override takes KEY=VALUE, with an equals sign after the key");
            };
            builder = builder.set(key, value);
        }
        match self.data_dir {
            Some(directory) if directory.trim().is_empty() => {
                bad_arguments("--data-dir takes a path, and got none")
            }
            // Unlike its alias `log.dirs`, this key is not a list, so the path may hold a comma.
            Some(directory) => Ok(builder.set("storePathRootDir", directory)),
            None => Ok(builder),
        }
    }
}
