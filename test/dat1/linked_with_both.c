/* Uses both builds of plugin.c on the adapter that is its argument. */
int use_dat12(char* adapter);
int use_dat20(char* adapter);

int main(int argc, char** argv) { return argc != 2 || use_dat12(argv[1]) || use_dat20(argv[1]); }
