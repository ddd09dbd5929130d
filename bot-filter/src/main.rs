fn main() -> std::process::ExitCode {
    bot_filter::main()
}
