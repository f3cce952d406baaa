/* The parts of bin/mpibootstrap. */
#include <stddef.h>

#define BUNDLE "/opt/mpibootstrap"

/* copier.c. Exits on failure. */
void copy_bundle(const char *target, int for_worker);

/* fast_path.c. These return only where Python must do the work. */
void hand_over_control(const char *run_dir);
void connect_client(const char *run_dir, const char *request);
void start_rank(const char *run_dir, char **command);
void ask_agent(const char *run_dir, char **arguments, char **environment);
