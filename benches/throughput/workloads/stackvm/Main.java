public class Main {
    enum Kind { PUSH, LOAD, STORE, ADD, MUL, HALF, ODD, LESS, JUMP, JUMP_UNLESS, HALT }

    record Op(Kind kind, int operand) {}

    final long[] stack = new long[16], locals = {1, 0, 0};
    int top;

    void push(long value) { stack[top++] = value; }

    long pop() { return stack[--top]; }

    void run(Op[] code) {
        for (int at = 0; ; ) {
            Op op = code[at++];
            switch (op.kind) {
                case PUSH -> push(op.operand);
                case LOAD -> push(locals[op.operand]);
                case STORE -> locals[op.operand] = pop();
                case ADD -> push(pop() + pop());
                case MUL -> push(pop() * pop());
                case HALF -> push(pop() >> 1);
                case ODD -> push(pop() & 1);
                case LESS -> push(pop() > pop() ? 1 : 0);
                case JUMP -> at = op.operand;
                case JUMP_UNLESS -> { if (pop() == 0) at = op.operand; }
                case HALT -> { return; }
            }
        }
    }

    public static void main(String[] args) {
        String text = "LOAD 0,PUSH " + args[0] + ",LESS,JUMP_UNLESS 34,LOAD 0,STORE 1,PUSH 1,LOAD 1,LESS,JUMP_UNLESS 29,"
            + "LOAD 2,PUSH 1,ADD,STORE 2,LOAD 1,ODD,JUMP_UNLESS 24,LOAD 1,PUSH 3,MUL,PUSH 1,ADD,STORE 1,JUMP 6,"
            + "LOAD 1,HALF,STORE 1,JUMP 6,HALT,LOAD 0,PUSH 1,ADD,STORE 0,JUMP 0,HALT";
        String[] lines = text.split(",");
        Op[] code = new Op[lines.length];
        for (int i = 0; i < code.length; i++) {
            String[] words = lines[i].split(" ");
            code[i] = new Op(Kind.valueOf(words[0]), words.length > 1 ? Integer.parseInt(words[1]) : 0);
        }
        Main machine = new Main();
        machine.run(code);
        System.out.println(machine.locals[2]);
    }
}
