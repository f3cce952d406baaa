/* Estimates pi by the midpoint rule. Each rank leaves its share in a file of its own. */
#include <mpi.h>
#include <stdio.h>
#include <stdlib.h>
#include <unistd.h>

int main(int argc, char **argv) {
    int rank, size;
    MPI_Init(&argc, &argv);
    MPI_Comm_rank(MPI_COMM_WORLD, &rank);
    MPI_Comm_size(MPI_COMM_WORLD, &size);

    long steps = argc > 1 ? atol(argv[1]) : 1000000;
    double share = 0, pi = 0;
    for (long step = rank; step < steps; step += size) {
        double x = (step + 0.5) / steps;
        share += 4 / (1 + x * x) / steps;
    }
    MPI_Reduce(&share, &pi, 1, MPI_DOUBLE, MPI_SUM, 0, MPI_COMM_WORLD);

    char host[256] = "", name[32];
    gethostname(host, sizeof host - 1);
    snprintf(name, sizeof name, "share-%d.txt", rank);
    FILE *file = fopen(name, "w");
    if (!file) {
        perror(name);
        MPI_Abort(MPI_COMM_WORLD, 1);
    }
    fprintf(file, "%s %.12f\n", host, share);
    fclose(file);

    if (rank == 0) printf("pi is %.9f, from %ld steps on %d ranks\n", pi, steps, size);
    MPI_Finalize();
    return 0;
}
