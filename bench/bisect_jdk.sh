#!/usr/bin/env bash
# bisect_jdk.sh SOURCE DIRECTORY [CONFIGURE_ARGUMENTS...]
# Makes a repository of OpenJDK's source with 36 commits: one plants a race in Vector, two do not build, and some
# change only tests or docs. It then bisects them, and checks the answer and that the repository is as it was.
set -euo pipefail
jtfarm=${JTFARM:-$(realpath "$(dirname "$0")/../target/release/jtfarm")}
source=$1 repository=$2
shift 2
util=src/java.base/share/classes/java/util
test=test/jdk/java/util/Vector/AddFromTwoThreads.java
commit() { git add "${@:2}" && git -c user.name=bench -c user.email=bench@example.com commit -qm "$1"; }

make_repository() {
  cp -a "$source" "$repository"
  cd "$repository"
  cat >$test <<'JAVA'
/* @test
 * @run main/othervm AddFromTwoThreads
 */
import java.util.Vector;

public class AddFromTwoThreads {
    public static void main(String[] arguments) throws Exception {
        var vector = new Vector<Integer>(4000);
        Runnable fill = () -> {
            for (int i = 0; i < 2000; i++) vector.addElement(i);
        };
        var other = new Thread(fill);
        other.start();
        fill.run();
        other.join();
        if (vector.size() != 4000) throw new AssertionError("elements were lost");
    }
}
JAVA
  git init -q
  commit "Import the JDK" .
  git tag start
  local classes=(BitSet Base64 Date Observable Random Scanner Stack StringTokenizer Timer UUID)
  for number in $(seq 36); do
    file=$util/${classes[number % 10]}.java
    case $number in
      23) sed -i 's/public synchronized void addElement/public void addElement/' $util/Vector.java
        commit "Add to a Vector without its lock" $util/Vector.java ;;
      18 | 27) echo "not Java" >>$util/Objects.java && commit "Change $number does not build" $util/Objects.java ;;
      19 | 28) sed -i '$d' $util/Objects.java && echo "// $number" >>$util/Objects.java
        commit "Change $number mends the build" $util/Objects.java ;;
      5 | 12 | 31) echo "// $number" >>$test && commit "Change $number to the test" $test ;;
      8 | 33) echo "$number" >>doc/building.md && commit "Change $number to the docs" doc ;;
      *) sed -i "1i // $number" "$file" && commit "Change $number to $(basename "$file")" "$file" ;;
    esac
  done
  bash configure "$@" >/dev/null
}

[[ -d $repository ]] || make_repository "$@"
cd "$repository"
fingerprint() { find . -type f -printf '%p %s %T@\n' | sort | sha256sum; }
before=$(fingerprint)
trap '[[ $(fingerprint) == "$before" ]] && echo "The repository and its build are unchanged" || exit 1' EXIT
"$jtfarm" bisect --good start TEST=$test | tee /dev/stderr | grep "first bad commit is .* without its lock" >/dev/null
