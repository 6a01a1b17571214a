//! The schedulers that `weir.yaml` can name.

use serde::Deserialize;
use weir_formats::yaml::Text;
use weir_model::units::Nanos;

use crate::scheduler::Scheduler;

macro_rules! schedulers {
    ($($key:ident: $scheduler:ty,)*) => {
        /// The `jobs` section of `weir.yaml`.
        #[derive(Deserialize)]
        #[serde(deny_unknown_fields)]
        pub struct JobsSection {
            $($key: Option<$scheduler>,)*
            pub interval: Option<Text<Nanos>>,
        }

        impl JobsSection {
            pub const KEYS: &[&str] = &[$(stringify!($key)),*];

            /// The schedulers that it names.
            pub fn into_schedulers(self) -> Vec<Box<dyn Scheduler>> {
                let named = [$(self.$key.map(|it| Box::new(it) as Box<dyn Scheduler>)),*];
                named.into_iter().flatten().collect()
            }
        }
    };
}

schedulers! {
    slurm: crate::slurm::Slurm,
    file: crate::file::JobsFile,
}
