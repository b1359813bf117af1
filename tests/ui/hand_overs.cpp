// ThreadSanitizer cannot see how Debian's Qt passes work between threads. The linker wraps those calls with these
// functions, which repeat each synchronization on an atomic that it can see.

#include <QCoreApplication>
#include <QThreadPool>
#include <atomic>
#include <functional>

namespace {

std::atomic<int> handOvers = 0;

void handOver() { handOvers.fetch_add(1, std::memory_order_release); }
void takeOver() { static_cast<void>(handOvers.load(std::memory_order_acquire)); }

class Task : public QRunnable {
 public:
  explicit Task(std::function<void()> work) : work_(std::move(work)) {}

  void run() override {
    takeOver();
    std::exchange(work_, {})();
    handOver();
  }

 private:
  std::function<void()> work_;
};

const bool kTakesEvents = QInternal::registerCallback(QInternal::EventNotifyCallback, [](void** /*event*/) {
  takeOver();
  return false;
});

}  // namespace

#define INVOKE "_ZN11QMetaObject16invokeMethodImplEP7QObjectPN9QtPrivate15QSlotObjectBaseEN2Qt14ConnectionTypeEPv"

bool realInvoke(QObject* object, void* slot, Qt::ConnectionType type, void* result) asm("__real_" INVOKE);
bool invoke(QObject* object, void* slot, Qt::ConnectionType type, void* result) asm("__wrap_" INVOKE);
void start(QThreadPool* pool, std::function<void()> work,
           int priority) asm("__wrap__ZN11QThreadPool5startESt8functionIFvvEEi");

bool invoke(QObject* object, void* slot, Qt::ConnectionType type, void* result) {
  handOver();
  return realInvoke(object, slot, type, result);
}

void start(QThreadPool* pool, std::function<void()> work, int priority) {
  auto* task = new Task(std::move(work));
  handOver();
  pool->start(task, priority);
}
