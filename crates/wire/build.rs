fn main() -> Result<(), Box<dyn std::error::Error>> {
    let root = "../../proto";
    println!("cargo::rerun-if-changed={root}");
    let files = ["reading", "edge", "log"].map(|name| format!("takt/v1/{name}.proto"));
    let mut config = prost_build::Config::new();
    // These are part of a step's state, or of a decision.
    for message in ["Moment", "JobSetup", "Change", "Command"] {
        config.type_attribute(message, "#[derive(serde::Serialize, serde::Deserialize)]");
    }
    config.compile_fds(protox::compile(files, [root])?)?;
    Ok(())
}
