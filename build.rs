fn main() {
    // These folders are built into the binary whole, so a file added to one must bring a rebuild.
    println!("cargo::rerun-if-changed=config");
    println!("cargo::rerun-if-changed=skills");
}
