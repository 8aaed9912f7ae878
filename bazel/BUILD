exports_files(["make_environment.sh"])
