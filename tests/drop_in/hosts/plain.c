/* Links only the drop-in, and no C++ runtime. */
void dpotrf_(const char* uplo, const int* n, double* a, const int* lda, int* info);

int main(void) {
  const int one = 1;
  int info = -1;
  double a = 9;
  dpotrf_("L", &one, &a, &one, &info);
  return info != 0 || a != 3;
}
