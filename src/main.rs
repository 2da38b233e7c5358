fn main() -> std::process::ExitCode {
    gpuheap_top::cli::main()
}
