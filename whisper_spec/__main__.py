from whisper_spec.cli.main import main

main()
