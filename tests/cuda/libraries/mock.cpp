// A library with nothing to it but its name.
extern "C" int mock_version() { return 0; }
